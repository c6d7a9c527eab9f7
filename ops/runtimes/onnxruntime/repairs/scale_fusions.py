"""Keeps scales from being moved across a product where that changes the result.

MatMulScaleFusion gathers the constant factors on both sides of a MatMul into one float32 that is applied last, and
ConvMulFusion multiplies a factor into the weights. That changes only the rounding, unless a value leaves its range.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from atenforge.ops import FLOATS, Builder, Tensor, expands
from atenforge.ops.runtimes.onnxruntime.repairs.patterns import (
    barrier,
    both_orders,
    number,
    operands,
    origin,
    producer,
    with_number,
)

# For each operand and for the result. Three such shifts leave float32 over half of its range of exponents.
_MAX_BINARY_ORDERS = 20
# The first version known to leave a float64 scale alone where float32 would round it.
_EXACT_SINCE = (1, 32)


@expands("MatMul", FLOATS, repair=True)
def scaled_operands(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    left, right = (x if _may_move(g, x.dtype, _unscaled(x)[1]) else barrier(g, x) for x in (a, b))
    return None if left is a and right is b else left @ right


@expands("Mul", FLOATS, repair=True)
def multiplied_product(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    for x, factor in both_orders(a, b):
        if factor.constant is not None and _would_absorb(g, x, factor):
            return barrier(g, x) * factor
    return None


@expands("Div", FLOATS, repair=True)
def divided_product(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    return barrier(g, a) / b if b.constant is not None and _would_absorb(g, a, b) else None


@expands("BatchNormalization", FLOATS, repair=True, fixed_in=(1, 32))
def batch_norm_of_product(g: Builder, x: Tensor, *parameters: Tensor, **attributes: Any) -> Tensor | None:
    """MatmulBNFusion takes the channels for a matrix's columns, whatever the rank and the reshaping in between."""
    source = origin(x)
    while reshape := producer(source, "Reshape"):
        source = origin(operands(reshape)[0])
    if not producer(source, "MatMul") or (source is x and x.rank == 2) or attributes.get("training_mode"):
        return None
    return g.emit("BatchNormalization", [barrier(g, x), *parameters], attributes)[0]


def _would_absorb(g: Builder, x: Tensor, factor: Tensor) -> bool:
    """Whether a product behind `x` would take in a constant factor that it must not."""
    source, scales = _unscaled(x)
    if producer(source, "Conv"):
        return factor.constant is not None and not factor.constant.isfinite().all()
    scale = number(factor)
    return scale is not None and bool(producer(source, "MatMul")) and not _may_move(g, x.dtype, [*scales, scale])


def _unscaled(x: Tensor) -> tuple[Tensor, list[float]]:
    """`x` before a chain of multiplications and divisions by numbers, and those numbers."""
    scales = []
    while (node := origin(x).node) and node.op in ("Mul", "Div") and (parts := with_number(node)):
        x, scale = parts
        scales.append(scale)
    return x, scales


def _may_move(g: Builder, dtype: torch.dtype, scales: list[float]) -> bool:
    if not all(scale != 0 and math.isfinite(scale) for scale in scales):
        return False
    orders = [abs(math.log2(abs(scale))) for scale in scales]
    rounded = dtype == torch.float64 and g.target.predates(_EXACT_SINCE) and not all(map(float.is_integer, orders))
    return not rounded and sum(orders) <= _MAX_BINARY_ORDERS
