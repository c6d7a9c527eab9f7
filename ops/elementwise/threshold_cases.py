"""Each op whose result or gradient jumps, at the jump and one step to either side."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops import FLOATS, HALVES
from atenforge.ops.elementwise import (
    arithmetic,
    backward,
    bits,
    comparisons,
    complex_parts,
    exponentials,
    representation,
    rounding,
    selection,
    signs,
    trigonometry,
)

_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def _each(*ops: Callable[..., Any]) -> Callable[..., list[Any]]:
    return lambda *args, **kwargs: [op(*args, **kwargs) for op in ops]


def _compared(make: Make) -> Iterator[Sample]:
    # No float is a tenth, and the integers next to 2^53 are one float64.
    points = (0, 0.1) if make.dtype.is_floating_point else (0, 2**53)
    x = around(make.dtype, *points)
    yield sample(x[:, None], x)
    yield from (sample(x, point) for point in points)


def _rounding_to_a_tenth(make: Make) -> Iterator[Sample]:
    yield sample(around(torch.float32, 0.1), around(make.dtype, 0.1)[:, None])


def _barely_close(make: Make) -> Iterator[Sample]:
    """The first three allow an error that is exact in every dtype. In the last, rounding decides."""
    dtype = make.dtype
    yield sample(around(dtype, -4, 4), torch.zeros(6, dtype=dtype), rtol=0.0, atol=4.0)
    yield sample(around(dtype, -12, -20), torch.full([6], -16, dtype=dtype), rtol=0.25, atol=0.0)
    yield sample(around(dtype, 10, 22), torch.full([6], 16, dtype=dtype), rtol=0.25, atol=2.0)
    centres = range(1, 25)
    edges = around(dtype, *(centre * 1.1 + 0.3 for centre in centres))
    yield sample(edges, torch.tensor(centres, dtype=dtype).repeat_interleave(3), rtol=0.1, atol=0.3)


def _zeros(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, 0.0, -0.0))


def _zeros_and_values(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, 0.0, -0.0), make(6, low=2, high=3))


def _largest(make: Make) -> Iterator[Sample]:
    largest = torch.finfo(make.dtype).max
    yield sample(around(make.dtype, -largest, largest))


def _wholes_and_halves(make: Make) -> Iterator[Sample]:
    last_with_halves = 1 / torch.finfo(make.dtype).eps
    yield sample(around(make.dtype, *(n / 2 for n in range(-5, 6)), last_with_halves - 0.5, last_with_halves + 1))


def _decimal_ties(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, -0.25, 0.05, 0.15, 0.25, 0.75), decimals=1)
    yield sample(around(make.dtype, -25, 5, 15, 25), decimals=-1)


def _multiples(make: Make) -> Iterator[Sample]:
    divisors = (3, -3, 0.1) if make.dtype.is_floating_point else (3, -3)
    x = around(make.dtype, -6, -3, 0, 1, 3, 6)
    yield sample(x[:, None], torch.tensor(divisors, dtype=make.dtype))
    yield from (sample(x, divisor) for divisor in divisors)


def _divisions(x: torch.Tensor, y: torch.Tensor | float) -> list[torch.Tensor]:
    return [x // y, torch.div(x, y, rounding_mode="trunc"), torch.fmod(x, y), torch.remainder(x, y)]


def _bounds(make: Make) -> Iterator[Sample]:
    x = around(make.dtype, -1, 0.1)
    yield sample(x, -1.0, 0.1)
    yield sample(x, torch.full_like(x, -1), torch.full_like(x, 0.1))


def _clamped(x: torch.Tensor, low: Any, high: Any) -> list[torch.Tensor]:
    return [x.clamp(low, high), x.clamp_min(low), x.clamp_max(high)]


def _probabilities(make: Make) -> Iterator[Sample]:
    x = around(make.dtype, 0, 0.25, 0.75, 1)
    # With 0.75 the bounds cross, and the result itself jumps.
    yield from (sample(x, eps) for eps in (None, 0.0, 0.25, 0.75))


def _logit_and_slope(x: torch.Tensor, eps: float | None) -> list[torch.Tensor]:
    return [x.logit(eps), torch.ops.aten.logit_backward(torch.ones_like(x), x, eps)]


def _powers_of_two(make: Make) -> Iterator[Sample]:
    info = torch.finfo(make.dtype)
    yield sample(around(make.dtype, 0, info.tiny, 2 * info.tiny, -0.5, 1, 1024, info.max))


def _mantissas_and_neighbours(x: torch.Tensor) -> list[torch.Tensor]:
    return [*x.frexp(), x.nextafter(x.new_full([], -math.inf)), x.nextafter(x.new_full([], math.inf))]


def _halfway(make: Make) -> Iterator[Sample]:
    """Only an infinite end shows which end the result is measured from."""
    weights = around(make.dtype, -0.5, 0.5)
    yield sample(torch.ones_like(weights), torch.full_like(weights, math.inf), weights)


def _vanishing_factors(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, 0)[:, None], around(make.dtype, -1, 0))


def _branch_cut(make: Make) -> Iterator[Sample]:
    zeros = around(make.dtype, 0.0, -0.0)
    yield sample(zeros[:, None], torch.cat([zeros, zeros.new_tensor([-1, 1])]))


def _whole_widths(make: Make) -> Iterator[Sample]:
    width = 8 * make.dtype.itemsize
    yield sample(
        torch.tensor([[1], [-1], [torch.iinfo(make.dtype).min]], dtype=make.dtype), around(make.dtype, 0, width)
    )


CASES = [
    at_thresholds(
        "comparisons",
        _each(*_ORDERS),
        _compared,
        *(getattr(comparisons, op.__name__) for op in _ORDERS),
        dtypes=[*FLOATS, torch.int64],
    ),
    at_thresholds(
        "comparisons.after_a_cast",
        lambda x, y: _each(*_ORDERS)(x.to(y.dtype), y),
        _rounding_to_a_tenth,
        *(getattr(comparisons, op.__name__) for op in _ORDERS),
        dtypes=HALVES,
    ),
    at_thresholds("isclose", torch.isclose, _barely_close, comparisons.isclose, dtypes=[*FLOATS, torch.int32]),
    at_thresholds(
        "sign",
        _each(torch.sign, torch.signbit, torch.angle, torch.logical_not),
        _zeros,
        signs.sign,
        signs.signbit,
        complex_parts.angle,
        bits.logical_not,
        dtypes=FLOATS,
    ),
    at_thresholds(
        "heaviside",
        lambda x, values: [x.heaviside(values), values.copysign(x)],
        _zeros_and_values,
        signs.heaviside,
        signs.copysign,
        dtypes=FLOATS,
    ),
    at_thresholds(
        "nan_to_num",
        _each(lambda x: x.nan_to_num(1, 2, 3), torch.isfinite, torch.isinf, torch.isposinf, torch.isneginf),
        _largest,
        selection.nan_to_num,
        comparisons.isfinite,
        comparisons.isinf,
        dtypes=FLOATS,
        exact=True,
    ),
    at_thresholds(
        "round",
        _each(torch.round, torch.floor, torch.ceil, torch.trunc, torch.frac),
        _wholes_and_halves,
        rounding.round_,
        rounding.floor,
        rounding.ceil,
        rounding.trunc,
        rounding.frac,
        dtypes=FLOATS,
        exact=True,
    ),
    at_thresholds("round.decimals", torch.round, _decimal_ties, rounding.round_, dtypes=FLOATS),
    at_thresholds(
        "divisions",
        _divisions,
        _multiples,
        rounding.floor_divide,
        rounding.div_with_mode,
        rounding.fmod,
        rounding.remainder,
        dtypes=[torch.float32, torch.float64, torch.int32],
    ),
    at_thresholds("clamp", _clamped, _bounds, selection.clamp, selection.clamp_to_scalars, exact=True).differentiated(),
    at_thresholds("logit", _logit_and_slope, _probabilities, exponentials.logit, backward.logit_backward),
    at_thresholds(
        "frexp",
        _mantissas_and_neighbours,
        _powers_of_two,
        representation.frexp,
        representation.nextafter,
        dtypes=FLOATS,
        exact=True,
    ),
    at_thresholds("lerp", torch.lerp, _halfway, arithmetic.lerp),
    at_thresholds(
        "xlogy", _each(torch.xlogy, torch.special.xlog1py), _vanishing_factors, exponentials.xlogy, exponentials.xlog1py
    ),
    at_thresholds("atan2", torch.atan2, _branch_cut, trigonometry.atan2),
    at_thresholds(
        "shifts",
        _each(torch.bitwise_left_shift, torch.bitwise_right_shift),
        _whole_widths,
        bits.left_shift,
        bits.right_shift,
        dtypes=[torch.int8, torch.int32, torch.int64],
    ),
]
