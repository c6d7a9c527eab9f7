"""Backports of comparisons, extremes, softmax and layer norm."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from atenforge.ops.core.backports.table import before
from atenforge.ops.core.sizes import axis as positive
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder


@before(12, "GreaterOrEqual")
def at_least(g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor:
    return ~(a < b) if a.is_integral else (a > b) | (a == b)


@before(12, "LessOrEqual")
def at_most(g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor:
    return at_least(g, outs, b, a)


@before(12, "Max")
def largest_integer(g: Builder, outs: Sequence[Like], *inputs: Tensor) -> Tensor | None:
    return _pairwise(g, "Greater", inputs) if inputs[0].is_integral else None


@before(12, "Min")
def smallest_integer(g: Builder, outs: Sequence[Like], *inputs: Tensor) -> Tensor | None:
    return _pairwise(g, "Less", inputs) if inputs[0].is_integral else None


def _pairwise(g: Builder, beats: str, inputs: Sequence[Tensor]) -> Tensor:
    # One input still gives a node, which a repair may have put there to keep two others apart.
    contenders = [*inputs, *inputs] if len(inputs) == 1 else inputs
    return functools.reduce(lambda a, b: g.where(g.emit(beats, [a, b])[0], a, b), contenders)


@before(12, "Clip")
def clip_integers(
    g: Builder, outs: Sequence[Like], x: Tensor, low: Tensor | None = None, high: Tensor | None = None
) -> Tensor | None:
    return g.clamp(x, low, high) if x.is_integral else None


@before(14, "Relu")
def relu_of_integers(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor | None:
    return g.maximum(x, 0) if x.is_integral else None


def _last_extreme(
    op: str, g: Builder, outs: Sequence[Like], x: Tensor, select_last_index: int = 0, **attributes: Any
) -> Tensor | None:
    if not select_last_index:
        return None
    dim = attributes.get("axis", 0)
    return x.shape[dim] - 1 - g.emit(op, [g.flip(x, dim)], attributes, outs)[0]


def _along_last_axis(op: str, g: Builder, outs: Sequence[Like], x: Tensor, axis: int | None = None) -> Tensor | None:
    """The old ops take all the axes from `axis` on as one, and start from 1 unless told."""
    if axis is not None and positive(axis, x.rank) == x.rank - 1:
        return None
    axis = -1 if axis is None else axis
    moved = g.transpose(x, axis, -1)
    return g.transpose(g.emit(op, [moved], {"axis": x.rank - 1}, [Like(x.dtype, moved.shape)])[0], axis, -1)


for _op in ("ArgMax", "ArgMin"):
    before(12, _op)(functools.partial(_last_extreme, _op))
for _op in ("Hardmax", "LogSoftmax", "Softmax"):
    before(13, _op)(functools.partial(_along_last_axis, _op))


@before(17, "LayerNormalization")
def layer_norm(
    g: Builder,
    outs: Sequence[Like],
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor | None:
    """In the nodes that toolchains take for a layer norm, and with the statistics in float32 at least."""
    if len(outs) > 1:
        return None
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    dims = range(positive(axis, x.rank), x.rank)
    centred = wide - g.reduce("ReduceMean", wide, dims, keepdim=True)
    variance = g.reduce("ReduceMean", centred**2.0, dims, keepdim=True)
    y = centred / g.sqrt(variance + epsilon) * scale.to(wide.dtype)
    return (y if bias is None else y + bias.to(wide.dtype)).to(x.dtype)
