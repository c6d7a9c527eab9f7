"""The short-time Fourier transform and its inverse, for signals of any length."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers, result_type
from atenforge.ops.fft import transforms
from atenforge.ops.nn.pad import padding

# PyTorch's threshold for windows that overlap too little to be undone.
_SMALLEST_ENVELOPE = 1e-11


@lowers(aten.stft.center)
def centered_stft(
    g: Builder,
    x: Tensor,
    n_fft: Dim,
    hop: Dim | None,
    width: Dim | None,
    window: Tensor | None,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None,
) -> Tensor:
    if center:
        x = g.squeeze(padding.pad(g, g.unsqueeze(x, 0), [n_fft // 2] * 2, pad_mode, None), 0)
    return stft(g, x, n_fft, hop, width, window, normalized, onesided, return_complex, align_to_window)


@lowers(aten.stft.default)
def stft(
    g: Builder,
    x: Tensor,
    n_fft: Dim,
    hop: Dim | None,
    width: Dim | None,
    window: Tensor | None,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None,
) -> Tensor:
    hop, width = n_fft // 4 if hop is None else hop, n_fft if width is None else width
    window = _framed(g, window, width, n_fft, x.real.dtype)
    if align_to_window:
        x = g.pad(x, {-1: _margins(width, n_fft)})
    starts = g.arange((x.shape[-1] - n_fft) // hop + 1) * hop
    frames = _windowed(g.take(x, -1, g.unsqueeze(starts, 1) + g.arange(n_fft)), window)
    scaling = transforms.BY_ROOT_N if normalized else transforms.UNSCALED
    if frames.is_complex:
        spectra = transforms.complex_to_complex(g, frames, [-1], scaling, True)
    else:
        spectra = transforms.real_to_complex(g, frames, [-1], scaling, onesided is not False)
    as_complex = frames.is_complex if return_complex is None else return_complex
    return g.transpose(spectra) if as_complex else g.pack(g.transpose(spectra))


@lowers(aten.istft.default)
def istft(
    g: Builder,
    spectra: Tensor,
    n_fft: Dim,
    hop: Dim | None,
    width: Dim | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: Dim | None,
    return_complex: bool,
) -> Tensor:
    """The least-squares estimate of Griffin and Lim (1984). A real signal needs only one side, whatever is given."""
    hop, width = n_fft // 4 if hop is None else hop, n_fft if width is None else width
    window = _framed(g, window, width, n_fft, spectra.real.dtype)
    scaling = transforms.BY_ROOT_N if normalized else transforms.BY_N
    if return_complex:
        frames = transforms.complex_to_complex(g, g.transpose(spectra), [-1], scaling, False)
    else:
        frames = transforms.complex_to_real(g, g.transpose(spectra), [-1], scaling, n_fft)
    start = n_fft // 2 if center else 0
    covered = (frames.shape[-2] - 1) * hop + n_fft - start
    kept = covered - start if length is None else g.sizes.min(length, covered)
    total = g.narrow(_overlap_add(g, _windowed(frames, window), hop), -1, start, kept)
    envelope = g.narrow(_overlap_add(g, g.expand(window * window, frames.shape[-2:]), hop), -1, start, kept)
    envelope = g.guard(envelope, ~g.any(abs(envelope) < _SMALLEST_ENVELOPE), "istft's windows leave samples uncovered")
    signal = total / envelope.to(total.dtype if envelope.is_complex else total.real.dtype)
    return signal if length is None else g.pad(signal, {-1: (0, length - kept)})


def _margins(width: Dim, n_fft: Dim) -> tuple[Dim, Dim]:
    before = (n_fft - width) // 2
    return before, n_fft - width - before


def _framed(g: Builder, window: Tensor | None, width: Dim, n_fft: Dim, dtype: torch.dtype) -> Tensor:
    """The window, or a rectangular one, in the middle of a frame."""
    window = g.full([width], 1, dtype) if window is None else g.reshape(window, [width])
    return g.pad(window, {0: _margins(width, n_fft)})


def _windowed(frames: Tensor, window: Tensor) -> Tensor:
    dtype = result_type(frames, window)
    frames, window = (x.to(dtype if x.is_complex else dtype.to_real()) for x in (frames, window))
    return frames * window


def _overlap_add(g: Builder, frames: Tensor, hop: Dim) -> Tensor:
    """Sums frames that start `hop` apart, in a graph whose size doesn't depend on the overlap.

    Row k holds the k-th piece, one hop long, of every frame. Reading the rows back one piece shorter than they were
    written moves row k along by k pieces.
    """
    *batch, count, size = frames.shape
    rows = (size + hop - 1) // hop
    pieces = g.unflatten(g.pad(frames, {-2: (0, rows), -1: (0, rows * hop - size)}), -1, [rows, hop])
    written = g.flatten(g.transpose(pieces, -3, -2), -3)
    length = (count + rows - 1) * hop
    return g.sum(g.reshape(g.narrow(written, -1, 0, rows * length), [*batch, rows, length]), -2)
