"""The interval in which all the elements of a value lie, found from the nodes that compute it.

The intervals are sound for every input, but for two things. A NaN is in none, and its cast to an integer is not defined
anyway. And an axis, or what one reduction combines, is taken to have at most `LONGEST` elements: 4 GiB of int32,
the most that a device with 32-bit offsets can hold. `narrowing.py` checks this of each size that it narrows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from atenforge.ops import Dim, Tensor
from atenforge.ops.core.dtypes import FLOATS, INTEGERS
from atenforge.ops.core.folding import FOLD_LIMIT
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.provenance import deduced, operands_of
from atenforge.ops.core.sizes import bounds

LONGEST = 2**30 - 1
# Each element of the result is one of the first input's.
MOVING = op_set(
    "DepthToSpace Expand Gather GatherElements GatherND Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze"
)
# More than any rounding of one operation, in any floating dtype.
_ROUNDING = 2.0**-6
_INTEGERS = (*INTEGERS, torch.uint16, torch.uint32, torch.uint64)


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high


_EVERYTHING = Interval(-math.inf, math.inf)
_ZERO = Interval(0, 0)


def interval_of(x: Tensor) -> Interval:
    return deduced(x, _needs, _deduce)


def interval_of_dtype(dtype: torch.dtype) -> Interval:
    if dtype == torch.bool:
        return Interval(0, 1)
    return Interval(torch.iinfo(dtype).min, torch.iinfo(dtype).max) if dtype in _INTEGERS else _EVERYTHING


def unwrapped_interval(op: str, inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> Interval:
    """Of a node's first result, if its dtype were without limits."""
    if op in MOVING or op == "TopK":
        return interval_of(inputs[0])
    if op in _BY_INTERVALS:
        return _BY_INTERVALS[op](*map(interval_of, inputs))
    if op in _BY_NODE:
        return _BY_NODE[op](*inputs, **attributes)
    return _EVERYTHING


def reduced_count(x: Tensor, axes: Tensor | None = None) -> Dim:
    over = [] if axes is None or axes.constant is None else axes.constant.reshape(-1).tolist()
    return math.prod(x.shape[dim] for dim in over or range(x.rank))


def indexed_size(x: Tensor) -> Dim | None:
    """The length of the axis that `x` holds positions in, if a search along one has found them."""
    node = x.node
    if node is None or not (node.op in ("ArgMax", "ArgMin") or (node.op == "TopK" and x is node.outputs[1])):
        return None
    axis: int = node.attributes.get("axis", -1 if node.op == "TopK" else 0)
    return operands_of(x)[0].shape[axis]


def _needs(x: Tensor) -> list[Tensor]:
    op = x.node.op if x.node else ""
    return operands_of(x) if op in MOVING or op == "TopK" or op in _BY_INTERVALS or op in _BY_NODE else []


def _deduce(x: Tensor) -> Interval:
    possible = interval_of_dtype(x.dtype)
    if x.node is None:
        return _of_constant(x.constant) if x.constant is not None else possible
    if x.dtype not in (*FLOATS, *_INTEGERS):
        return possible
    if (size := indexed_size(x)) is not None:
        return Interval(0, max(_most(size) - 1, 0))
    low, high = unwrapped_interval(x.node.op, operands_of(x), x.node.attributes)
    if math.isnan(low) or math.isnan(high):
        return possible
    if not x.is_floating:
        found = Interval(_whole(math.floor, low), _whole(math.ceil, high))
        return found if found.within(possible) else possible
    if x.node.op in _EXACT:
        return Interval(low, high)
    low, high = low - abs(low) * _ROUNDING, high + abs(high) * _ROUNDING
    return Interval(low, high) if max(-low, high) < torch.finfo(x.dtype).max else _EVERYTHING


def _of_constant(values: torch.Tensor) -> Interval:
    if values.numel() == 0:
        return _ZERO
    if values.dtype in (*INTEGERS, torch.bool):
        return Interval(int(values.min()), int(values.max()))
    if values.is_floating_point() and values.numel() <= FOLD_LIMIT and not values.double().isnan().any():
        return Interval(values.double().min().item(), values.double().max().item())
    return _EVERYTHING


def _whole(rounding: Callable[[float], int], bound: float) -> float:
    return rounding(bound) if math.isfinite(bound) else bound


def _most(count: Dim) -> int:
    return count if isinstance(count, int) else int(min(bounds(count)[1], LONGEST))


def _hull(*intervals: Interval) -> Interval:
    return Interval(min(x.low for x in intervals), max(x.high for x in intervals))


def _largest(*intervals: Interval) -> Interval:
    return Interval(max(x.low for x in intervals), max(x.high for x in intervals))


def _smallest(*intervals: Interval) -> Interval:
    return Interval(min(x.low for x in intervals), min(x.high for x in intervals))


def _sum(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def _negated(x: Interval) -> Interval:
    return Interval(-x.high, -x.low)


def _product(a: Interval, b: Interval) -> Interval:
    corners = [p * q if p and q else 0 for p in a for q in b]
    return Interval(min(corners), max(corners))


def _rounded(x: Interval) -> Interval:
    return Interval(_whole(math.floor, x.low), _whole(math.ceil, x.high))


def _total(x: Tensor, count: Dim) -> Interval:
    """Of up to `count` elements of `x`. The roundings of a sum of floats add up, beyond `_ROUNDING`."""
    return _EVERYTHING if x.is_floating else _product(interval_of(x), Interval(0, _most(count)))


def _quotient(a: Tensor, b: Tensor) -> Interval:
    dividend, divisor = interval_of(a), interval_of(b)
    if divisor.low > 0 and math.isfinite(dividend.magnitude):
        corners = [p / q for p in dividend for q in divisor]
        return Interval(min(corners), max(corners))
    return _EVERYTHING if a.is_floating else _hull(dividend, _negated(dividend))


def _remainder(a: Tensor, b: Tensor, fmod: int = 0) -> Interval:
    divisor = interval_of(b)
    return _hull(divisor, _negated(divisor) if fmod else _ZERO)


def _extreme(x: Tensor, axes: Tensor | None = None, **_: Any) -> Interval:
    """That of no elements is the dtype's own."""
    return interval_of(x) if bounds(reduced_count(x, axes))[0] > 0 else _EVERYTHING


def _scattered(x: Tensor, index: Tensor, updates: Tensor, reduction: str = "none", axis: int | None = None) -> Interval:
    if reduction == "add":
        return _sum(interval_of(x), _total(updates, updates.numel if axis is None else updates.shape[axis]))
    return _EVERYTHING if reduction == "mul" else _hull(interval_of(x), interval_of(updates))


_BY_INTERVALS: dict[str, Callable[..., Interval]] = {
    **dict.fromkeys(("Ceil", "Floor", "Round"), _rounded),
    "Abs": lambda x: Interval(0, x.magnitude),
    "Add": _sum,
    "Cast": lambda x: x,
    "Clip": lambda x, *limits: _smallest(_largest(x, limits[0]), limits[1]) if len(limits) == 2 else _EVERYTHING,
    "Concat": _hull,
    "Max": _largest,
    "Min": _smallest,
    "Mul": _product,
    "Neg": _negated,
    "Pad": lambda x, widths, value=_ZERO, *_: _hull(x, value, _ZERO),
    "Range": lambda start, limit, step: _hull(start, limit),
    "Relu": lambda x: _largest(x, _ZERO),
    "Sign": lambda x: Interval(-1, 1),
    "Sub": lambda a, b: _sum(a, _negated(b)),
    "Trilu": lambda x, *_: _hull(x, _ZERO),
    "Where": lambda condition, a, b: _hull(a, b),
}
_BY_NODE: dict[str, Callable[..., Interval]] = {
    **dict.fromkeys(("ReduceMax", "ReduceMin"), _extreme),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scattered),
    "CumSum": lambda x, axis, **_: _total(x, reduced_count(x, axis)),
    "Div": _quotient,
    "Mod": _remainder,
    "ReduceSum": lambda x, axes=None, **_: _total(x, reduced_count(x, axes)),
    "Shape": lambda x, **_: Interval(0, max(map(_most, x.shape), default=0)),
}
# These round nothing, or round within their intervals.
_EXACT = MOVING | op_set("Abs Ceil Clip Concat Floor Max Min Neg Pad ReduceMax ReduceMin Relu Round TopK Where")
