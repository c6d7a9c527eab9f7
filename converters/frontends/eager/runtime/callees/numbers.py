"""`int`, `float`, `bool` and the functions of `math`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false, guard_or_true

from atenforge.converters.frontends.eager.runtime.branches import truth
from atenforge.converters.frontends.eager.runtime.callees.table import Replacement, replaces
from atenforge.converters.frontends.eager.runtime.operators import is_traced, not_
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList
from atenforge.converters.frontends.eager.values.scalars import TracedScalar, compute
from atenforge.converters.frontends.eager.values.tensors import Traced


def _on_numbers(function: Callable[..., Any]) -> Replacement:
    def replacement(trace: Trace, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not any(isinstance(x, TracedScalar | torch.Tensor) for x in args):
            return function(*args, **kwargs)
        return compute(function, *map(trace.number, args))

    return replacement


_MATH = "acos asin atan ceil cos cosh exp fabs floor hypot isfinite isinf isnan isqrt log log10 log2 pow sin sinh sqrt"
for _function in (int, float, *(getattr(math, name) for name in f"{_MATH} tan tanh trunc".split())):
    replaces(_function)(_on_numbers(_function))
replaces(operator.index)(lambda trace, x: compute(int, trace.number(x)) if is_traced(x) else operator.index(x))
replaces(bool, operator.truth, guard_or_false, guard_or_true)(lambda trace, value=False: truth(value))
replaces(operator.not_)(lambda trace, value: not_(value))


@replaces(type)
def _type(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 1:
        return type(*args, **kwargs)
    (value,) = args
    if isinstance(value, TracedScalar):
        return value.kind
    return {Traced: torch.Tensor, TracedList: list}.get(type(value), type(value))


def _through_torch(function: Callable[..., Any], op: Callable[..., torch.Tensor], dtype: torch.dtype) -> None:
    @replaces(function)
    def replacement(trace: Trace, *args: Any) -> Any:
        if not any(map(is_traced, args)):
            return function(*args)
        first, *others = (torch.tensor(trace.number(x), dtype=dtype) for x in args)
        return (functools.reduce(op, others, first) if others else op(first)).item()


for _name in "acosh asinh atan2 atanh copysign erf erfc expm1 fmod lgamma log1p".split():
    _through_torch(getattr(math, _name), getattr(torch, _name), torch.float64)
_through_torch(math.radians, torch.deg2rad, torch.float64)
_through_torch(math.degrees, torch.rad2deg, torch.float64)
_through_torch(math.gcd, torch.gcd, torch.int64)
_through_torch(math.lcm, torch.lcm, torch.int64)


@replaces(math.isclose)
def _is_close(trace: Trace, a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    a, b = trace.number(a), trace.number(b)
    tolerance = compute(max, rel_tol * compute(max, abs(a), abs(b)), abs_tol)
    return (a == b) | ((abs(a - b) <= tolerance) & compute(math.isfinite, a - b))
