"""Which nodes the Core ML provider takes: the ops and dtypes of its table, within the limits of their builders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from atenforge.ops.core.sizes import Dim
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.runtimes.device_tables import dtypes_named, read_table

TABLE_PATH = Path(__file__).with_name("kernels") / "onnxruntime-1.32.json"

_HIGHEST_RANK = 5
_LONGEST_CONV_AXIS = 16384
# The position of the first input from which on all must be constants.
_CONSTANT_FROM = {
    **dict.fromkeys(("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"), 1),
    **dict.fromkeys(("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"), 1),
    **dict.fromkeys(("Clip", "ConvTranspose", "GatherND", "Gemm", "Pad", "PRelu", "Reshape", "Resize"), 1),
    **dict.fromkeys(("Slice", "Split", "Squeeze", "Unsqueeze"), 1),
    "Conv": 2,
}


def is_built(op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outs: Sequence[Like]) -> bool:
    listed = read_table(TABLE_PATH).kernels.get(op)
    if listed is None or (data := inputs[1 if op == "Where" else 0]) is None:
        return False
    dtypes = {data.dtype, outs[0].dtype} if op == "Cast" else {data.dtype}
    operands = [x for x in inputs if x is not None]
    return (
        dtypes <= dtypes_named(listed)
        and not any(x.is_empty for x in operands)
        and all(len(shape) <= _HIGHEST_RANK for shape in _shapes(operands, outs))
        and all(x is None or x.constant is not None for x in inputs[_CONSTANT_FROM.get(op, len(inputs)) :])
        and _is_within_limits(op, operands, attributes, outs)
    )


def _is_within_limits(op: str, operands: list[Tensor], attributes: Mapping[str, Any], outs: Sequence[Like]) -> bool:
    x = operands[0]
    match op:
        case "ArgMax":
            return not attributes.get("select_last_index")
        case "AveragePool" | "MaxPool" | "GlobalAveragePool" | "GlobalMaxPool":
            is_dense = set(attributes.get("dilations", ())) <= {1}
            return x.rank == 4 and len(outs) == 1 and is_dense and not attributes.get("ceil_mode")
        case "BatchNormalization":
            return x.rank == 4 and len(outs) == 1
        case "Conv":
            sizes = (size for shape in _shapes(operands[:2], outs) for size in shape)
            return x.rank <= 4 and not any(isinstance(size, int) and size > _LONGEST_CONV_AXIS for size in sizes)
        case "ConvTranspose":
            return len(set(attributes.get("pads", ()))) <= 1 and not any(attributes.get("output_padding", ()))
        case "DepthToSpace":
            return x.is_static or attributes.get("mode") != "CRD"
        case "Gather":
            return operands[1].rank > 0 or (x.is_static and x.rank < _HIGHEST_RANK)
        case "GatherND":
            return not attributes.get("batch_dims")
        case "Gemm":
            return not attributes.get("transA") and attributes.get("alpha", 1) == attributes.get("beta", 1) == 1
        case "GridSample":
            is_reflected = attributes.get("padding_mode") == "reflection" and not attributes.get("align_corners")
            return x.rank == 4 and attributes.get("mode", "linear") in ("linear", "bilinear") and not is_reflected
        case "Pad":
            return attributes.get("mode", "constant") in ("constant", "reflect") and _is_not_negative(operands[1])
        case "Pow":
            return x.dtype == operands[1].dtype
        case "PRelu":
            return x.rank in (3, 4)
        case "Resize":
            return _resizes_last_two_axes(x, attributes, outs[0])
        case "Split":
            return len(outs) > 1 and isinstance(x.shape[attributes.get("axis", 0)], int)
    return True


def _shapes(operands: Sequence[Tensor], outs: Sequence[Like]) -> list[Sequence[Dim | None]]:
    return [*(x.shape for x in operands), *(out.shape for out in outs)]


def _is_not_negative(x: Tensor) -> bool:
    return x.constant is not None and bool((x.constant >= 0).all())


def _resizes_last_two_axes(x: Tensor, attributes: Mapping[str, Any], out: Like) -> bool:
    if not 3 <= x.rank <= _HIGHEST_RANK or attributes.get("antialias"):
        return False
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(x.shape[:-2], out.shape, strict=False)):
        return False
    mode = attributes.get("mode", "nearest")
    if mode == "nearest":
        is_asymmetric = attributes.get("coordinate_transformation_mode") == "asymmetric"
        return is_asymmetric and attributes.get("nearest_mode") == "floor"
    return bool(mode == "linear")
