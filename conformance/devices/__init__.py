"""What can run the models. These modules import no torch, so the worker process that uses them restarts quickly."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from atenforge.conformance.devices import onnx_reference, open_vino, ort
from atenforge.conformance.devices.raw import Run


@dataclasses.dataclass(frozen=True)
class Device:
    load: Callable[[bytes], Run]
    # It may compute float32 in half precision.
    half: bool = False


def _provider(*names: str) -> Callable[[bytes], Run]:
    return functools.partial(ort.load, [f"{name}ExecutionProvider" for name in names])


DEVICES = {
    "cpu": Device(_provider("CPU")),
    "openvino": Device(open_vino.load),
    "reference": Device(onnx_reference.load),
    "cuda": Device(_provider("CUDA")),
    "tensorrt": Device(_provider("Tensorrt", "CUDA")),
    "coreml": Device(_provider("CoreML"), half=True),
}


def device_named(name: str) -> Device:
    """One of DEVICES, or any provider of the installed ONNX Runtime by its full name."""
    if name.endswith("ExecutionProvider"):
        return Device(functools.partial(ort.load, [name]))
    if name not in DEVICES:
        raise ValueError(f"unknown device {name!r}: choose from {', '.join(DEVICES)}, or name an ...ExecutionProvider")
    return DEVICES[name]
