"""OpenVINO holds every integer in 32 bits or in 8, and takes some through float32, which is exact only up to 2^24."""

from __future__ import annotations

from collections.abc import Callable

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Like, Tensor, UnsupportedError, known
from atenforge.ops.core.dtypes import TORCH_TYPES
from atenforge.ops.core.sizes import bounds
from atenforge.ops.runtimes.openvino.repairs.ranges import contains, dtype_range, is_made_of_sizes, value_range
from atenforge.ops.runtimes.openvino.repairs.table import REPAIRS, WIDE_INTEGERS

_EXACT = 2**24
_INT32_MAX = 2**31 - 1
_NARROW = (torch.uint8, torch.int8, torch.int16)


def _magnitude(x: Tensor) -> float:
    return max(map(abs, value_range(x)))


def _fits_float32(*tensors: Tensor) -> bool:
    """Sizes are taken to, since arithmetic on them that OpenVINO can't follow costs it their fixed values."""
    return all(_magnitude(x) <= _EXACT for x in tensors) or all(map(is_made_of_sizes, tensors))


@REPAIRS.add("Cast", (*FLOATS, *INTEGERS, torch.uint32, torch.uint64))
def wrapping_cast(g: Builder, x: Tensor, to: int, **_: int) -> Tensor | None:
    """It saturates in a fused kernel, and a cast to int16 does nothing at all."""
    dtype = TORCH_TYPES[to]
    if dtype not in _NARROW or contains(dtype_range(dtype), value_range(x)):
        return None
    low, high = map(int, dtype_range(dtype))
    wrapped = ((x.to(torch.int32) - low) & (high - low)) + low
    return g.append("Cast", [wrapped], {"to": to}, [Like(dtype, x.shape)])[0]


@REPAIRS.add("Div", WIDE_INTEGERS)
def exact_quotient(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """Products and differences are exact, so the remainder of a rough quotient tells how to correct it."""
    if _fits_float32(a, b):
        return None
    rough = g.op.Div(a, b)
    close = rough + g.op.Div(a - rough * b, b)
    rest = a - close * b
    step = g.op.Sign(a) * g.op.Sign(b)
    went_too_far = g.op.Sign(rest) * g.op.Sign(a) < 0
    # Negated, since the least integer has no absolute value.
    stopped_short = g.minimum(rest, -rest) <= g.minimum(b, -b)
    return close + step * g.where(went_too_far, -1, stopped_short.to(a.dtype))


@REPAIRS.add("Mod", WIDE_INTEGERS)
def exact_remainder(g: Builder, a: Tensor, b: Tensor, fmod: int = 0) -> Tensor | None:
    if _fits_float32(a, b):
        return None
    rest = g.fmod(a, b)
    return rest if fmod else g.where(g.op.Sign(rest) * g.op.Sign(b) < 0, rest + b, rest)


@REPAIRS.add("BitShift", (torch.uint8, torch.uint16, torch.uint32, torch.uint64))
def exact_shift(g: Builder, x: Tensor, count: Tensor, direction: str) -> Tensor:
    """Its own multiplies or divides by a power in float32, and gives a scalar an axis."""
    bits, places = x.to(torch.int32), g.clamp(count.to(torch.int32), 0, 32)

    def by_count(table: list[int]) -> Tensor:
        return g.take(g.tensor(table, torch.int32), 0, places)

    powers = [2**i for i in range(31)]
    if direction == "LEFT":
        return (bits * by_count([*powers, -_INT32_MAX - 1, 0])).to(x.dtype)
    lower = g.op.Div(bits & by_count([_INT32_MAX] * 31 + [0, 0]), by_count([*powers, 1, 1]))
    return (lower + g.where(bits < 0, by_count([-_INT32_MAX - 1, *reversed(powers), 0]), 0)).to(x.dtype)


def _refuse_wide_constants(g: Builder, *operands: Tensor, **_: int) -> None:
    """It clamps a constant to 32 bits. That leaves a bound or a sentinel what it is, but not a term of a sum."""
    for x in operands:
        if x.constant is not None and not x.is_empty and not contains(dtype_range(torch.int32), value_range(x)):
            raise UnsupportedError(
                f"{g.target.runtime} computes int64 in 32 bits, and this needs {max(value_range(x), key=abs)}"
            )


for _op in ("Add", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mul", "Sub"):
    REPAIRS.add(_op, [torch.int64])(_refuse_wide_constants)


@REPAIRS.add("Relu", INTEGERS)
def exact_relu(g: Builder, x: Tensor) -> Tensor:
    return g.maximum(x, 0)


@REPAIRS.add("Clip", INTEGERS)
def exact_clip(g: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    return g.clamp(x, low, high)


def _axes(axes: Tensor) -> list[int]:
    assert axes.constant is not None
    return list(axes.constant.tolist())


def _as_rows(g: Builder, x: Tensor, over: list[int], neutral: int) -> Tensor:
    """With the axes `over` as one last axis, which is not empty."""
    kept = [i for i in range(x.rank) if i not in over]
    rows = g.flatten(g.permute(x, kept + over), len(kept))
    return rows if known(rows.shape[-1] > 0) else g.cat([rows, g.full([*rows.shape[:-1], 1], neutral, x.dtype)], -1)


@REPAIRS.add("ReduceSum", WIDE_INTEGERS)
def exact_sum(g: Builder, x: Tensor, axes: Tensor, keepdims: int = 1) -> Tensor | None:
    over = _axes(axes)
    if _magnitude(x) * bounds(g.count(x, over))[1] <= _EXACT:
        return None
    total = g.squeeze(g.slice(g.cumsum(_as_rows(g, x, over, 0), -1), -1, -1), -1)
    return g.unsqueeze(total, *over) if keepdims else total


def _exact_extreme(op: str) -> Callable[..., Tensor | None]:
    def by_ranking(g: Builder, x: Tensor, axes: Tensor, keepdims: int = 1) -> Tensor | None:
        if _fits_float32(x):
            return None
        over, largest = _axes(axes), op == "ReduceMax"
        rows = _as_rows(g, x, over, -_INT32_MAX - 1 if largest else _INT32_MAX)
        shape = [*rows.shape[:-1], 1]
        best, _ = g.op.TopK(rows, [1], largest=largest, out=[Like(x.dtype, shape), Like(torch.int64, shape)])
        extreme = g.squeeze(best, -1)
        return g.unsqueeze(extreme, *over) if keepdims else extreme

    return by_ranking


for _op in ("ReduceMax", "ReduceMin"):
    REPAIRS.add(_op, WIDE_INTEGERS)(_exact_extreme(_op))
