"""ONNX Runtime's WebGPU plug-in: on a GPU, or on a Vulkan driver in software."""

from __future__ import annotations

import ctypes
import importlib.metadata
import os
import sys
from collections.abc import Mapping

from atenforge.conformance.devices.onnx_runtime import Provider


class WebGpu(Provider):
    runtime = "onnxruntime-webgpu"

    def __init__(self, options: Mapping[str, str]) -> None:
        import onnxruntime_ep_webgpu as plugin

        if sys.platform == "linux":
            ctypes.CDLL("libvulkan.so.1")  # The plug-in would report its absence as that of a GPU.
        os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
        super().__init__(plugin.get_ep_name(), options, plugin.get_library_path())
        self.description += f", WebGPU plug-in {importlib.metadata.version('onnxruntime-ep-webgpu')}"
