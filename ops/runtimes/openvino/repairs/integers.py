"""OpenVINO holds every integer in 32 bits or in 8, and takes some through float32, which is exact only up to 2^24."""

from __future__ import annotations

from collections.abc import Callable

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Like, Tensor, known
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
def wrapping_cast(g: Builder, x: Tensor, to: int) -> Tensor | None:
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
