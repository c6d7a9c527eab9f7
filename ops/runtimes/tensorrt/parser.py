"""Which nodes TensorRT's ONNX parser takes: the ops and dtypes of its table, within the limits that it documents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from atenforge.ops.core.dtypes import INT4
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.sizes import same_shape
from atenforge.ops.core.tensor import Graph, Like, Tensor
from atenforge.ops.runtimes.device_tables import dtypes_named, read_table

TABLE_PATH = Path(__file__).with_name("kernels") / "tensorrt-10.15.json"
NEWEST_OPSET = 24

# The table has the dtypes of these ops' results, and of any other's data.
_JUDGED_BY_RESULTS = op_set(
    "BlackmanWindow ConstantOfShape HammingWindow HannWindow If Loop OneHot Where RandomNormal RandomUniform"
)
_QUANTIZED = (torch.int8, torch.float8_e4m3fn, INT4)
_CONSTANT_SECOND_INPUT = op_set("CumSum OneHot Squeeze Unsqueeze")
_COORDINATES = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")
_TOP_K_LIMIT = 3840


def is_parsed(op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outs: Sequence[Like]) -> bool:
    if (listed := read_table(TABLE_PATH).kernels.get(op)) is None:
        return False
    if op in ("QuantizeLinear", "DequantizeLinear"):
        return _is_symmetric(op, inputs, outs)
    data = [x.dtype for x in inputs[:1] if x is not None and op not in _JUDGED_BY_RESULTS]
    results = [out.dtype for out in outs if op == "Cast" or op in _JUDGED_BY_RESULTS]
    # It reads float64 as float32. The target lets that happen only to single numbers.
    dtypes = {torch.float32 if dtype == torch.float64 else dtype for dtype in data + results}
    return dtypes <= dtypes_named(listed) and _is_within_limits(op, inputs, attributes, outs)


def _is_symmetric(op: str, inputs: Sequence[Tensor | None], outs: Sequence[Like]) -> bool:
    levels = outs[0] if op == "QuantizeLinear" else inputs[0]
    if levels is None or levels.dtype not in _QUANTIZED:
        return False
    zero_points = [x.constant for x in inputs[2:] if x is not None]
    return all(zero is not None and not zero.flatten().view(torch.uint8).any() for zero in zero_points)


def _is_within_limits(
    op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outs: Sequence[Like]
) -> bool:
    if op in _CONSTANT_SECOND_INPUT or op.startswith("Reduce"):
        return all(x is None or x.constant is not None for x in inputs[1:2])
    rank = next((x.rank for x in inputs if x is not None), 0)
    match op:
        case "AveragePool" | "LpPool" | "MaxPool":
            return len(outs) == 1 and set(attributes.get("dilations", ())) <= {1}
        case "Attention":
            return all(x is None or x.rank == 4 for x in inputs) and len(inputs) <= 4
        case "BatchNormalization":
            return not attributes.get("training_mode")
        case "DeformConv":
            pads = list(attributes.get("pads", ()))
            return rank <= 4 and pads[: len(pads) // 2] == pads[len(pads) // 2 :]
        case "Dropout":
            return all(x is None or (x.constant is not None and not x.constant.item()) for x in inputs[2:])
        case "GridSample":
            return rank == 4
        case "Loop":
            return _keeps_shapes(attributes["body"], len(inputs) - 2, outs)
        case "Resize":
            coordinates = attributes.get("coordinate_transformation_mode", "half_pixel")
            return coordinates in _COORDINATES and not attributes.get("antialias")
        case "ScatterND":
            return bool(attributes.get("reduction", "none") == "none")
        case "TopK":
            count = outs[0].shape[attributes.get("axis", -1)]
            return bool(attributes.get("sorted", 1)) and not (isinstance(count, int) and count >= _TOP_K_LIMIT)
    return True


def _keeps_shapes(body: Graph, carried: int, outs: Sequence[Like]) -> bool:
    """What a loop carries must keep its shape, and what it stacks must have a fixed length."""
    pairs = zip(body.inputs[2:], body.outputs[1 : 1 + carried], strict=True)
    lengths = (out.shape[0] for out in outs[carried:])
    return all(same_shape(a.shape, b.shape) for a, b in pairs) and all(isinstance(n, int) for n in lengths)
