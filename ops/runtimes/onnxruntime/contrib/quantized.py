"""Writes a product with 4-bit weights as MatMulNBits, computed in float32.

Left to itself, the runtime makes the same node but rounds its inputs to 8 bits. Weights of 8 bits are left to it,
since its float32 kernel for those takes some thirty times as long as a plain product.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from atenforge.ops.core.dtypes import NIBBLES, packed_nibbles
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.runtimes.recognition.reading import arguments, attribute, made_by

_BLOCKS = (16, 32, 64, 128, 256)
_BLOCK_FOR_COLUMNS = 128  # The kernel has no scale for a whole column, so that one is repeated.
_IN_FLOAT32 = 1
_MIDDLE = 8  # The zero point if the node is given none.


class _Weights(NamedTuple):
    """In the kernel's layout: a row for each output, and levels from 0 to 15."""

    levels: torch.Tensor  # [outputs, inputs]
    scales: torch.Tensor  # These two are [outputs, blocks].
    zero_points: torch.Tensor
    block: int


def fuse_quantized_products(edits: Edits) -> None:
    for node in edits.nodes("MatMul") if edits.nodes("DequantizeLinear") else ():
        (x, matrix), result = arguments(node), node.outputs[0]
        if x.dtype != torch.float32 or x.rank < 2 or matrix.rank != 2 or (weights := _weights(matrix)) is None:
            continue
        (outputs, inputs), blocks = weights.levels.shape, weights.scales.shape[1]
        levels = torch.nn.functional.pad(weights.levels, (0, blocks * weights.block - inputs))
        stored = {"levels": packed_nibbles(levels).reshape(outputs, blocks, -1), "scales": weights.scales.contiguous()}
        if (weights.zero_points != _MIDDLE).any():
            stored["zero_points"] = packed_nibbles(weights.zero_points)
        name = made_by(matrix, "DequantizeLinear")[0].name or "weight"
        attributes = {"K": inputs, "N": outputs, "bits": 4, "block_size": weights.block, "accuracy_level": _IN_FLOAT32}
        with edits.beside(node) as g:
            operands = [x, *(g.constant(value, f"{name}.{part}") for part, value in stored.items())]
            (fused,) = g.append("com.microsoft::MatMulNBits", operands, attributes, [Like(x.dtype, result.shape)])
        edits.replace(result, fused)


def _weights(matrix: Tensor) -> _Weights | None:
    operands = made_by(matrix, "DequantizeLinear")
    values = [x.constant for x in operands if x.constant is not None]
    if len(values) != 3 or operands[0].dtype not in NIBBLES or matrix.is_empty:
        return None
    levels, scales, zero_points = _from_zero(values[0]), values[1], _from_zero(values[2])
    axis, block = attribute(matrix, "axis", 1) % 2, attribute(matrix, "block_size")
    if block:
        return _Weights(levels.T, scales.T, zero_points.T, block) if axis == 0 and block in _BLOCKS else None
    if scales.numel() > 1 and axis == 0:
        return None
    shape = (levels.shape[1], -(-levels.shape[0] // _BLOCK_FOR_COLUMNS))
    scales, zero_points = (x.reshape(-1, 1).expand(shape) for x in (scales, zero_points))
    return _Weights(levels.T, scales, zero_points, _BLOCK_FOR_COLUMNS)


def _from_zero(nibbles: torch.Tensor) -> torch.Tensor:
    """A 4-bit tensor is held with one element in each byte."""
    if nibbles.dtype.is_signed:
        return (nibbles.view(torch.int8) + _MIDDLE).view(torch.uint8)
    return nibbles.view(torch.uint8)
