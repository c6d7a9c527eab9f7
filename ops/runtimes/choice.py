"""Turns the user's `runtime` and `opset_version` into a target."""

from __future__ import annotations

import dataclasses
import re

from atenforge.ops.core.targets import DEFAULT_OPSET, OPSETS, Target
from atenforge.ops.runtimes.onnxruntime.target import onnxruntime_target
from atenforge.ops.runtimes.openvino.target import openvino_target
from atenforge.ops.runtimes.webgpu.target import webgpu_target


def parse_target(runtime: str = "onnxruntime", opset: int | None = None, *, contrib_ops: bool = False) -> Target:
    """Raises ValueError with the choices."""
    if opset is None:
        return dataclasses.replace(parse_target(runtime, DEFAULT_OPSET, contrib_ops=contrib_ops), opset_is_default=True)
    if not isinstance(opset, int) or opset not in OPSETS:
        raise ValueError(f"opset {opset!r} is not supported: choose {OPSETS[0]} to {OPSETS[-1]}")
    if runtime == "onnx":
        return Target(opset)
    if runtime == "openvino":
        return openvino_target(opset)
    if match := re.fullmatch(
        r"onnxruntime(?:-(?P<device>cuda|webgpu))?(?:==(?P<release>\d+\.\d+(?:\.\d+)?))?", runtime
    ):
        host = onnxruntime_target(opset, match["release"], match["device"] or "cpu", contrib_ops=contrib_ops)
        return webgpu_target(host) if match["device"] == "webgpu" else host
    raise ValueError(
        f"unknown runtime {runtime!r}: use 'onnxruntime', 'onnxruntime==1.20', 'onnxruntime-cuda', "
        "'onnxruntime-webgpu', 'openvino' or 'onnx'"
    )
