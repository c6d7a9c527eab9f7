"""Which nodes the provider runs, with its default options, from a snapshot that `tools/snapshot_webgpu.py` makes."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from atenforge.ops import Like, Tensor
from atenforge.ops.core.dtypes import TORCH_TYPES
from atenforge.ops.core.targets import specified_signature

SNAPSHOT = Path(__file__).with_name("kernels") / "webgpu-0.4.json"


def runs_on_webgpu(
    op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outs: Sequence[Like]
) -> bool:
    # The builder's, which may have risen since the target was made. The provider has no op without inputs.
    opset = next((x.g.opset for x in inputs if x is not None), None)
    if opset is None or (kernel := _kernel(op, opset)) is None:
        return False
    signature = specified_signature(op, opset)
    bound = [(signature.input(i), x.dtype) for i, x in enumerate(inputs) if x is not None]
    bound += [(signature.output(i), out.dtype) for i, out in enumerate(outs)]
    if any(parameter in kernel and dtype not in kernel[parameter] for parameter, dtype in bound):
        return False
    return not _is_taken_but_fails(op, attributes, outs)


def _is_taken_but_fails(op: str, attributes: Mapping[str, Any], outs: Sequence[Like]) -> bool:
    """No file has such a node: a substitute, a repair or `Target.avoided` keeps it out."""
    match op:
        case "Conv":
            return len(outs[0].shape) > 4 and attributes.get("group", 1) > 1
        case "ConvTranspose":
            return len(outs[0].shape) > 4
        case "Expand":
            return outs[0].dtype == torch.uint8
        case "MaxPool":
            return len(outs) > 1
        case "Resize":
            return bool(attributes.get("antialias"))
        case "Where":
            return outs[0].dtype == torch.bool
    return False


@functools.cache
def _kernel(op: str, opset: int) -> dict[str, frozenset[torch.dtype]] | None:
    """The dtypes for each type parameter."""
    if op not in _table() or not onnx.defs.has(op, opset):
        return None
    version = specified_signature(op, opset).since_opset
    for first, last, dtypes in _table()[op]:
        if first <= version <= last:
            return {parameter: frozenset(map(_dtype, names.split())) for parameter, names in dtypes.items()}
    return None


def _dtype(name: str) -> torch.dtype:
    return TORCH_TYPES[onnx.TensorProto.DataType.Value(name.upper())]


@functools.cache
def _table() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(SNAPSHOT.read_text())["kernels"]
    return table
