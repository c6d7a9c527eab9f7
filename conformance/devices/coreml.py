"""ONNX Runtime's Core ML provider."""

from __future__ import annotations

from collections.abc import Mapping

from atenforge.conformance.devices.onnx_runtime import Provider


class CoreMl(Provider):
    runtime = "coreml"

    def __init__(self, options: Mapping[str, str]) -> None:
        defaults = {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}
        super().__init__("CoreMLExecutionProvider", defaults | dict(options))
