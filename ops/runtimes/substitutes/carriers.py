"""An op in a dtype that the device lacks it in, computed in another that holds the values."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import HALVES, Builder, Like, Tensor, known
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.rewrites import SUBSTITUTES
from atenforge.ops.core.targets import specified_signature
from atenforge.ops.runtimes.substitutes.narrowing import INT32, as_int32, before_cast
from atenforge.ops.runtimes.substitutes.ranges import (
    MOVING,
    Interval,
    interval_of,
    interval_of_dtype,
    reduced_count,
    unwrapped_interval,
)

_EXTREMES = op_set("ReduceMax ReduceMin")
# These pick or compare elements, and compute no new ones.
_SELECTING = (
    (MOVING - {"Identity"})
    | _EXTREMES
    | op_set(
        """ArgMax ArgMin Clip Concat Equal Greater GreaterOrEqual Less LessOrEqual Max MaxPool Min Pad TopK Trilu
        Where"""
    )
)
_COMPUTING = op_set("Abs Add CumSum Div Mod Mul Neg ReduceSum Relu ScatterElements ScatterND Sign Sub")
_NARROW_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16)
_WHOLE_IN_FLOAT32 = Interval(-(2**24), 2**24)
_HALF_WORD = 2**16


class _Node:
    """A node, and which of its inputs and results have the dtype of its data."""

    def __init__(
        self, g: Builder, op: str, outs: Sequence[Like], inputs: Sequence[Tensor | None], attributes: dict[str, Any]
    ) -> None:
        self._g, self._op, self._outs, self._inputs, self._attributes = g, op, outs, inputs, attributes
        signature = specified_signature(op, g.opset)
        parameter = signature.input(1 if op == "Where" else 0)
        self._data = {i: x for i, x in enumerate(inputs) if x is not None and signature.input(i) == parameter}
        self._carried = [signature.output(i) == parameter for i in range(len(outs))]
        self.data = list(self._data.values())

    def on(self, data: Sequence[Tensor]) -> Sequence[Tensor]:
        """Its results for other data, in their dtype."""
        inputs = list((dict(enumerate(self._inputs)) | dict(zip(self._data, data, strict=True))).values())
        outs = [
            Like(data[0].dtype if is_carried else out.dtype, out.shape)
            for out, is_carried in zip(self._outs, self._carried, strict=True)
        ]
        return self._g.emit(self._op, inputs, self._attributes, outs)

    def cast_back(self, results: Sequence[Tensor]) -> list[Tensor]:
        return [x.to(out.dtype) for x, out in zip(results, self._outs, strict=True)]

    @property
    def may_reduce_nothing(self) -> bool:
        """Whether the result may be the end of the dtype's range, which is another number in another dtype."""
        return self._op in _EXTREMES and not known(reduced_count(self.data[0], *self._inputs[1:2]) > 0)


def _narrowed(op: str, g: Builder, outs: Sequence[Like], *inputs: Any, **attributes: Any) -> list[Tensor] | None:
    node = _Node(g, op, outs, inputs, attributes)
    if node.may_reduce_nothing or (op in _COMPUTING and not unwrapped_interval(op, inputs, attributes).within(INT32)):
        return None
    data = [narrowed for x in node.data if (narrowed := as_int32(g, x)) is not None]
    return node.cast_back(node.on(data)) if len(data) == len(node.data) else None


def _widened_integers(op: str, g: Builder, outs: Sequence[Like], *inputs: Any, **attributes: Any) -> list[Tensor]:
    """The cast back wraps round, as the narrow arithmetic would have."""
    node = _Node(g, op, outs, inputs, attributes)
    results = node.on([before_cast(x).to(torch.int32) for x in node.data])
    if node.may_reduce_nothing:
        low, high = interval_of_dtype(outs[0].dtype)
        results = [g.clamp(results[0], int(low), int(high))]
    return node.cast_back(results)


def _widened_floats(op: str, g: Builder, outs: Sequence[Like], *inputs: Any, **attributes: Any) -> list[Tensor]:
    node = _Node(g, op, outs, inputs, attributes)
    return node.cast_back(node.on([x.to(torch.float32) for x in node.data]))


def _as_floats(op: str, g: Builder, outs: Sequence[Like], *inputs: Any, **attributes: Any) -> list[Tensor] | None:
    """Integers that float32 can't hold are moved in two parts."""
    node = _Node(g, op, outs, inputs, attributes)
    if all(interval_of(x).within(_WHOLE_IN_FLOAT32) for x in node.data) and not node.may_reduce_nothing:
        return node.cast_back(node.on([before_cast(x).to(torch.float32) for x in node.data]))
    if op not in MOVING:
        return None
    (x,) = node.data
    high = g.op.Div(x, _HALF_WORD)
    highs, lows = (node.cast_back(node.on([part.to(torch.float32)])) for part in (high, x - high * _HALF_WORD))
    return [upper * _HALF_WORD + lower for upper, lower in zip(highs, lows, strict=True)]


for _op in sorted(_SELECTING | _COMPUTING):
    SUBSTITUTES.add(_op, [torch.int64])(functools.partial(_narrowed, _op))
    SUBSTITUTES.add(_op, _NARROW_INTEGERS)(functools.partial(_widened_integers, _op))
    SUBSTITUTES.add(_op, HALVES)(functools.partial(_widened_floats, _op))
for _op in sorted(_SELECTING):
    SUBSTITUTES.add(_op, [torch.int32])(functools.partial(_as_floats, _op))
