"""What can run the models. These modules import no torch, so the worker process that uses them restarts quickly."""

from __future__ import annotations

import functools
from collections.abc import Callable

from atenforge.conformance.devices import onnx_reference, open_vino, ort
from atenforge.conformance.devices.raw import Run

Loader = Callable[[bytes], Run]


def _providers(*names: str) -> Loader:
    return functools.partial(ort.load, [f"{name}ExecutionProvider" for name in names])


DEVICES: dict[str, Loader] = {
    "cpu": _providers("CPU"),
    "openvino": open_vino.load,
    "reference": onnx_reference.load,
    "cuda": _providers("CUDA"),
    "tensorrt": _providers("Tensorrt", "CUDA"),
    "coreml": _providers("CoreML"),
}
CUDA_DEVICES = ("cuda", "tensorrt")


def loader_for(device: str) -> Loader:
    """`device` is one of DEVICES, or the full name of any of ONNX Runtime's providers."""
    if device.endswith("ExecutionProvider"):
        return functools.partial(ort.load, [device])
    if device not in DEVICES:
        raise LookupError(f"choose from {', '.join(DEVICES)}, or name a provider in full, as in DnnlExecutionProvider")
    return DEVICES[device]
