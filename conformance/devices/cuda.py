"""ONNX Runtime's CUDA provider."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Mapping
from pathlib import Path

from atenforge.conformance.devices.cuda_libraries import DRIVER, gpu_name, linked_by, load_libraries
from atenforge.conformance.devices.onnx_runtime import Provider, onnxruntime

CUDA = "CUDAExecutionProvider"
OPTIONS = {"use_tf32": "0"}  # TF32 has a float16's precision.
# Some versions open these only when they first need them.
_OPENED_LATER = ("libcudnn.so.9", DRIVER)


class Cuda(Provider):
    runtime = "onnxruntime-cuda"

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(CUDA, OPTIONS | dict(options))
        self.description = describe(preload("cuda"), self.options)


def preload(*providers: str, besides: tuple[str, ...] = ()) -> dict[str, ctypes.CDLL]:
    """Loads what these providers need, or raises with the names of the libraries that are missing."""
    libraries = {}
    if sys.platform == "linux":
        folder = Path(onnxruntime.__file__).parent / "capi"
        linked = [name for p in providers for name in linked_by(folder / f"libonnxruntime_providers_{p}.so")]
        libraries = load_libraries([*linked, *_OPENED_LATER, *besides])
    if hasattr(onnxruntime, "preload_dlls"):  # For Windows, and for the libraries that only a few ops need.
        onnxruntime.preload_dlls()
    return libraries


def describe(libraries: Mapping[str, ctypes.CDLL], options: Mapping[str, str]) -> str:
    return gpu_name(libraries[DRIVER], int(options.get("device_id", 0))) if DRIVER in libraries else ""
