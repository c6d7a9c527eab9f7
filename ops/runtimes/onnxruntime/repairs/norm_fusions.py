"""Keeps LayerNormFusion and SimplifiedLayerNormFusion to the norms that they compute.

They look for these ops, and check little besides their names:

    u = x - mean(x)                         layer norm only
    deviation = sqrt(mean(u ** 2) + eps)
    y = u / deviation * scale
    y + bias                                layer norm only

The quotient, the scale and the bias are each judged as their node is emitted. A false quotient gets a copy of the
deviation, which is small. `u * (1 / deviation)` counts as a quotient, since DivMulFusion makes it one.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from atenforge.ops import HALVES, Builder, Tensor, expands, known, same
from atenforge.ops.core.tensor import Node
from atenforge.ops.runtimes.onnxruntime.repairs.patterns import (
    barrier,
    both_orders,
    number,
    operands,
    origin,
    producer,
    unfused_add,
)

_FUSED = (torch.float16, torch.float32, torch.float64)
_ON_CUDA = ("cuda", "tensorrt")  # The second has the first behind it.
_MIXED_ON_CUDA = (*HALVES, torch.float32)
# The first version known to read epsilon in any dtype and position, and to broadcast a scale.
_CAREFUL_SINCE = (1, 32)


class _Deviation(NamedTuple):
    """The nodes of `sqrt(mean(base ** exponent) + eps)`."""

    power: Node
    mean: Node
    addition: Node
    eps: Tensor


class _Normalized(NamedTuple):
    numerator: Tensor
    denominator: Tensor
    deviation: _Deviation


@expands("Div", _FUSED, repair=True)
def divide(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    if a.constant is not None or not _is_false_quotient(g, a, b):
        return None
    return a / barrier(g, b) if _deviation(b) else barrier(g, a) / b


@expands("Mul", _FUSED, repair=True)
def multiply(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    for x, factor in both_orders(a, b):
        if (divisor := _inverted(x)) is not None and _is_false_quotient(g, factor, divisor):
            return barrier(g, x) * factor
        if factor.rank == 1 and x.rank > 1 and _normalized(_uncast(x)) and not _kernel_takes_scale(g, x, factor):
            return x * g.unsqueeze(factor, 0)  # Only a vector is taken for a scale.
    return None


@expands("Add", _FUSED, repair=True)
def add(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """A true layer norm is fused here: the runtime would strip casts off it, and leave a node of mixed dtypes."""
    for scaled, bias in both_orders(a, b):
        if bias.rank != 1 or (product := producer(scaled, "Mul")) is None:
            continue
        for y, scale in both_orders(*operands(product)):
            if scale.rank == 1 and (norm := _normalized(_uncast(y))) and producer(_uncast(norm.numerator), "Sub"):
                in_place = scaled.node is product and _is_direct(y, norm)
                fused = _layer_norm(g, norm, scale, bias) if in_place else None
                return unfused_add(g, a, b) if fused is None else fused
    return None


def _deviation(x: Tensor) -> _Deviation | None:
    if (root := producer(x, "Sqrt")) and (addition := producer(operands(root)[0], "Add")):
        for moment, eps in both_orders(*operands(addition)):
            if (mean := producer(moment, "ReduceMean")) and (power := producer(operands(mean)[0], "Pow")):
                return _Deviation(power, mean, addition, eps)
    return None


def _inverted(x: Tensor) -> Tensor | None:
    """The `d` of `1 / d`."""
    division = producer(x, "Div")
    return operands(division)[1] if division and number(operands(division)[0]) == 1 else None


def _uncast(x: Tensor) -> Tensor:
    cast = producer(x, "Cast")
    return operands(cast)[0] if cast else x


def _normalized(x: Tensor) -> _Normalized | None:
    node = origin(x).node
    if node is None or node.op not in ("Div", "Mul"):
        return None
    a, b = operands(node)
    quotients = [(a, b)] if node.op == "Div" else [(a, _inverted(b)), (b, _inverted(a))]
    for numerator, denominator in quotients:
        if denominator is not None and numerator.constant is None and (deviation := _deviation(denominator)):
            return _Normalized(numerator, denominator, deviation)
    return None


def _is_false_quotient(g: Builder, numerator: Tensor, denominator: Tensor) -> bool:
    """Whether the runtime could take it for `u / sqrt(mean(u ** 2) + eps)`, and be wrong."""
    if deviation := _deviation(denominator):
        return not _is_root_mean_square(g, denominator, deviation, numerator)
    return _deviation(numerator) is not None and producer(_uncast(denominator), "Sub") is not None


def _is_root_mean_square(g: Builder, root: Tensor, deviation: _Deviation, u: Tensor) -> bool:
    power, mean, addition, eps = deviation
    base, exponent = operands(power)
    # A Transpose between two of these would change which elements belong together.
    unbroken = (
        root.node is not None
        and root.node.op == "Sqrt"
        and operands(root.node)[0].node is addition
        and any(x.node is mean for x in operands(addition))
        and operands(mean)[0].node is power
    )
    if not unbroken or base is not u or number(exponent) != 2 or not mean.attributes.get("keepdims", 1):
        return False
    if g.target.device in _ON_CUDA and _uncast(u) is not u and _uncast(u).dtype not in _MIXED_ON_CUDA:
        return False
    reads_eps = not g.target.predates(_CAREFUL_SINCE) or (eps.dtype == torch.float32 and eps is addition.inputs[1])
    return reads_eps and number(eps) is not None


def _kernel_takes_scale(g: Builder, y: Tensor, scale: Tensor) -> bool:
    """The kernel can't widen a row to its scale, and fails on rows without elements."""
    if g.target.device in _ON_CUDA and _uncast(y) is not y and y.dtype not in _MIXED_ON_CUDA:
        return False
    broadcast = same(scale.shape[0], 1) and not g.target.predates(_CAREFUL_SINCE)
    return known(y.shape[-1] > 0) and (broadcast or same(scale.shape[0], y.shape[-1]))


def _is_direct(y: Tensor, norm: _Normalized) -> bool:
    """Whether `y` is the quotient itself, or a cast of it, with nothing that moves elements in between."""
    node = operands(y.node)[0].node if y.node and y.node.op == "Cast" else y.node
    if node is None or node.op not in ("Div", "Mul"):
        return False
    a, b = operands(node)
    if node.op == "Div":
        return a is norm.numerator and b is norm.denominator
    return any(u is norm.numerator and r.node and r.node.inputs[-1] is norm.denominator for u, r in both_orders(a, b))


def _layer_norm(g: Builder, norm: _Normalized, scale: Tensor, bias: Tensor) -> Tensor | None:
    """The fused node, if it computes the same."""
    difference = norm.numerator.node
    if difference is None or difference.op != "Sub" or _is_false_quotient(g, norm.numerator, norm.denominator):
        return None
    x, centre = operands(difference)
    if centre.node is None or centre.node.inputs[0] is not x:
        return None
    if not all(_is_mean_of_rows(mean) for mean in (centre.node, norm.deviation.mean)):
        return None
    if torch.float64 in (x.dtype, scale.dtype) or torch.promote_types(x.dtype, scale.dtype) != x.dtype:
        return None
    if not known(x.shape[-1] > 0) or not all(same(vector.shape[0], x.shape[-1]) for vector in (scale, bias)):
        return None
    if x.node and x.node.op == "Cast" and _uncast(x).dtype == scale.dtype == torch.float16:
        x = _uncast(x)  # The kernel takes its statistics in float32 anyway.
    eps = number(norm.deviation.eps)
    y: Tensor = g.op.LayerNormalization(x, scale.to(x.dtype), bias.to(x.dtype), axis=-1, epsilon=eps)
    return y.to(scale.dtype)


def _is_mean_of_rows(node: Node) -> bool:
    if node.op != "ReduceMean" or not node.attributes.get("keepdims", 1):
        return False
    x, *axes = operands(node)
    return bool(axes) and number(axes[0]) in (-1, x.rank - 1)
