"""ONNX Runtime's CUDA provider."""

from __future__ import annotations

from collections.abc import Mapping

from atenforge.conformance.devices.onnx_runtime import Provider, onnxruntime

CUDA = "CUDAExecutionProvider"
OPTIONS = {"use_tf32": "0"}  # TF32 has a float16's precision.


class Cuda(Provider):
    runtime = "onnxruntime-cuda"

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(CUDA, OPTIONS | dict(options))
        preload_cuda()


def preload_cuda() -> None:
    """Finds CUDA and cuDNN among the installed wheels."""
    if hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
