"""ONNX Runtime's TensorRT provider, with CUDA's behind it."""

from __future__ import annotations

import json
from collections.abc import Mapping

import onnx

from atenforge.conformance.devices import cuda
from atenforge.conformance.devices.onnx_runtime import Provider, Providers


class TensorRt(Provider):
    runtime = "onnxruntime-cuda"

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__("TensorrtExecutionProvider", options)
        cuda.preload_cuda()

    def providers(self, model: bytes) -> Providers:
        return [(self.name, profile_options(model) | dict(self.options)), (cuda.CUDA, cuda.OPTIONS)]


def profile_options(model: bytes) -> dict[str, str]:
    metadata = {entry.key: entry.value for entry in onnx.load_from_string(model).metadata_props}
    ranges = json.loads(metadata.get("atenforge.profile", "{}")).get("inputs", {})
    varying = {name: shapes for name, shapes in ranges.items() if shapes["min"] != shapes["max"]}
    return {
        f"trt_profile_{point}_shapes": ",".join(f"{n}:{'x'.join(map(str, s[point]))}" for n, s in varying.items())
        for point in ("min", "opt", "max")
        if varying
    }
