"""Turns the user's `runtime` and `opset_version` into a target. A new runtime is a folder, and a line here."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable

from atenforge.ops.core.targets import DEFAULT_OPSET, OPSETS, Target
from atenforge.ops.runtimes.coreml.target import coreml_target
from atenforge.ops.runtimes.cuda.target import cuda_target
from atenforge.ops.runtimes.onnxruntime.target import onnxruntime_target
from atenforge.ops.runtimes.openvino.target import openvino_target
from atenforge.ops.runtimes.tensorrt.target import tensorrt_target
from atenforge.ops.runtimes.webgpu.target import webgpu_target

# ONNX Runtime's providers. Each makes its target from that runtime's, whose version may follow its name.
_PROVIDERS: dict[str, Callable[[Target], Target]] = {
    "onnxruntime": lambda host: host,
    "onnxruntime-cuda": cuda_target,
    "onnxruntime-webgpu": webgpu_target,
    "tensorrt": tensorrt_target,
    "coreml": coreml_target,
}
# Each of the others makes its target from an opset.
_STANDALONE: dict[str, Callable[[int], Target]] = {
    "openvino": openvino_target,
    "onnx": Target,
}
RUNTIMES = (*_PROVIDERS, *_STANDALONE)

_VERSIONED = re.compile(r"(?P<name>onnxruntime[-\w]*)==(?P<release>\d+\.\d+(?:\.\d+)?)")


def parse_target(runtime: str = "onnxruntime", opset: int | None = None, *, contrib_ops: bool = False) -> Target:
    """Raises ValueError with the choices."""
    if opset is None:
        return dataclasses.replace(parse_target(runtime, DEFAULT_OPSET, contrib_ops=contrib_ops), opset_is_default=True)
    if not isinstance(opset, int) or opset not in OPSETS:
        raise ValueError(f"opset {opset!r} is not supported: choose {OPSETS[0]} to {OPSETS[-1]}")
    match = _VERSIONED.fullmatch(runtime)
    name, release = (match["name"], match["release"]) if match else (runtime, None)
    if name in _PROVIDERS:
        device = "cpu" if name == "onnxruntime" else name.removeprefix("onnxruntime-")
        return _PROVIDERS[name](onnxruntime_target(opset, release, device, contrib_ops=contrib_ops))
    if name in _STANDALONE:
        return _STANDALONE[name](opset)
    raise ValueError(
        f"unknown runtime {runtime!r}: use one of {', '.join(RUNTIMES)}. "
        "Those that start with onnxruntime take a version, as in 'onnxruntime==1.20'"
    )
