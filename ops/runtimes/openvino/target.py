"""The target for OpenVINO."""

from __future__ import annotations

from atenforge.ops.core.targets import Target


def openvino_target(opset: int) -> Target:
    return Target(opset, "OpenVINO", has_float64=False)
