"""ONNX Runtime's WebGPU plug-in: on a GPU, or on a Vulkan driver in software."""

from __future__ import annotations

import ctypes
import importlib.metadata
import os
import sys
from collections.abc import Mapping

from atenforge.conformance.devices.onnx_runtime import Provider

# Only the software driver, lavapipe, reads the second. Its subgroups would otherwise be as wide as the processor's
# vectors, and the provider chooses some kernels by their size.
_ENVIRONMENT = {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1", "LP_NATIVE_VECTOR_WIDTH": "256"}


class WebGpu(Provider):
    runtime = "onnxruntime-webgpu"

    def __init__(self, options: Mapping[str, str]) -> None:
        import onnxruntime_ep_webgpu as plugin

        if sys.platform == "linux":
            ctypes.CDLL("libvulkan.so.1")  # The plug-in would report its absence as that of a GPU.
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        super().__init__(plugin.get_ep_name(), options, plugin.get_library_path())
        self.description = f"plug-in {importlib.metadata.version('onnxruntime-ep-webgpu')}"
