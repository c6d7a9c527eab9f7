"""The target for ONNX Runtime's WebGPU provider."""

from __future__ import annotations

import dataclasses

from atenforge.ops.core.targets import Target


def webgpu_target(host: Target) -> Target:
    """`host` is ONNX Runtime's, whose CPU provider takes what the device lacks."""
    return dataclasses.replace(host, has_float64=False, has_loops=False)
