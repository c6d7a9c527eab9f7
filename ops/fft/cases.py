from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance import OpCase, Sample
from atenforge.ops import FLOATS, INTEGERS, aten
from atenforge.ops.fft import samples, short_time, transforms, windows

_CUT_OR_PADDED = "PyTorch's definition asks whether the signal is longer or shorter than the transform"
_FRAMES = "PyTorch's definition lays out the frames by plain sizes"
_REAL, _COMPLEX = (torch.float32, torch.float64), (torch.complex64,)
_TRANSFORMS = (transforms.fft, transforms.ifft, transforms.rfft, transforms.irfft, transforms.hfft, transforms.ihfft)
# PyTorch writes each in Python, as this function of evenly spaced points.
_SIGNAL_WINDOWS = {
    "bartlett": aten.abs.default,
    "cosine": aten.sin.default,
    "kaiser": aten.i0.default,
    **dict.fromkeys(("exponential", "gaussian"), aten.exp.default),
    **dict.fromkeys(("blackman", "general_cosine", "general_hamming", "hamming", "hann", "nuttall"), aten.cos.default),
}


def _summed(case: OpCase) -> OpCase:
    dtypes = [torch.float32, torch.bool, *INTEGERS]
    if not case.name.startswith(("fft.rfft", "fft.ihfft")):
        dtypes.append(torch.complex64)
    return case.tolerance(
        dict.fromkeys(dtypes, (1.3e-6, 3e-7)),
        of_scale=True,
        reason="every bin sums the whole signal, so on both sides a small one carries the rounding of large ones",
    )


def _transforms_one_dim(given: Sample) -> bool:
    chosen = given.kwargs.get("dim") if given.kwargs.get("s") is None else given.kwargs["s"]
    return given.input.ndim == 1 if chosen is None else isinstance(chosen, int) or len(chosen) == 1


def _transform(lowering: Callable[..., Any], dims: str) -> OpCase:
    case = _summed(OpCase(f"fft.{lowering.__name__}{dims}", lowering)).gradient_fixes_sizes(_CUT_OR_PADDED)
    if lowering is transforms.ihfft and dims:
        case.xfail(
            reason="over one dim PyTorch forgets to write `out`, and we write it",
            stage="mismatch",
            mode="out",
            matcher=_transforms_one_dim,
        )
    return case


CASES = [
    *(_transform(lowering, dims) for lowering in _TRANSFORMS for dims in ("", "2", "n")),
    OpCase(
        "_fft_c2c", transforms.complex_to_complex, samples=samples.complex_to_complex, op=aten._fft_c2c, dtypes=_COMPLEX
    ),
    OpCase("_fft_r2c", transforms.real_to_complex, samples=samples.real_to_complex, op=aten._fft_r2c, dtypes=_REAL),
    OpCase("_fft_c2r", transforms.complex_to_real, samples=samples.complex_to_real, op=aten._fft_c2r, dtypes=_COMPLEX),
    OpCase("fft.fftfreq", transforms.fftfreq, samples=samples.spacings, op=torch.fft.fftfreq, dtypes=FLOATS),
    OpCase("fft.rfftfreq", transforms.rfftfreq, samples=samples.spacings, op=torch.fft.rfftfreq, dtypes=FLOATS),
    OpCase("stft", short_time.stft).gradient_fixes_sizes(_FRAMES),
    OpCase("stft.framing", short_time.stft, samples=samples.framings, op=torch.stft, dtypes=_REAL + _COMPLEX),
    OpCase("stft.center", short_time.centered_stft, samples=samples.framings, op=aten.stft.center, dtypes=_REAL),
    OpCase("istft", short_time.istft).gradient_fixes_sizes(_FRAMES),
    OpCase("istft.framing", short_time.istft, samples=samples.spectrograms, op=torch.istft, dtypes=_COMPLEX),
    *(
        OpCase(op.__name__, lowering, samples=samples.windows(*options), op=op, dtypes=FLOATS).judged_in_float64(
            reason="PyTorch rounds every step to half precision"
        )
        for op, lowering, options in (
            (torch.hann_window, windows.hann, ()),
            (torch.hamming_window, windows.hamming, ((True, 0.6), (False, 0.7, 0.2))),
            (torch.blackman_window, windows.blackman, ()),
            (torch.bartlett_window, windows.bartlett, ()),
            (torch.kaiser_window, windows.kaiser, ((True, 0.5), (False, 30.0))),
        )
    ),
    *(OpCase(f"signal.windows.{name}", aten.linspace.default, op) for name, op in _SIGNAL_WINDOWS.items()),
]
