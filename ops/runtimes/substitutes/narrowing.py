"""int64 values as int32, for a device that can cast to int64 but computes nothing in it, not even a cast back.

A node that is carried in int32 ends in a cast to int64. The next one reads what went into that cast, so the casts
between them are dead. An index that a kernel wrote as int64 is looked up in a table of its possible values.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.core.provenance import Provenance, operands_of, provenance
from atenforge.ops.core.rewrites import SUBSTITUTES
from atenforge.ops.runtimes.substitutes.ranges import (
    Interval,
    indexed_size,
    interval_of,
    interval_of_dtype,
    unwrapped_interval,
)

# Without the lowest number, whose negation would overflow.
INT32 = Interval(-(2**31) + 1, 2**31 - 1)


def as_int32(g: Builder, x: Tensor) -> Tensor | None:
    """The int64 `x` with no cast from int64 on the device. None if its values may not fit, or there is no such way."""
    possible = interval_of(x)
    if not possible.within(INT32):
        return None
    if provenance(x) is Provenance.CONSTANTS:
        return x.to(torch.int32)
    if provenance(x) is Provenance.SIZES:
        return _checked_size(g, x, possible)
    if x.node and x.node.op == "Cast":
        return before_cast(operands_of(x)[0]).to(torch.int32)
    size = indexed_size(x)
    return None if size is None else g.take(g.arange(size, torch.int32), 0, x)


def before_cast(x: Tensor) -> Tensor:
    """The integers that `x` is a cast of, if that cast changed none of them, or else `x`."""
    while x.is_integral and x.node and x.node.op == "Cast":
        (source,) = operands_of(x)
        if not source.is_integral or source.dtype == torch.int64:
            break
        if not interval_of(source).within(interval_of_dtype(x.dtype)):
            break
        x = source
    return x


def _checked_size(g: Builder, x: Tensor, possible: Interval) -> Tensor:
    key = ("int32", x)
    if (narrowed := g.graph.recall(key)) is None:
        fits = (x >= int(possible.low)) & (x <= int(possible.high))
        checked = g.guard(x, g.all(fits) if x.rank else fits, "a size is too large for the device's 32-bit integers")
        narrowed = g.graph.memo[key] = checked.to(torch.int32)
    assert isinstance(narrowed, Tensor)
    return narrowed


@SUBSTITUTES.add("Cast", [torch.int64])
def cast_from_int32(g: Builder, outs: Sequence[Like], x: Tensor, **_: int) -> Tensor | None:
    narrowed = as_int32(g, x)
    return None if narrowed is None else narrowed.to(outs[0].dtype)


@SUBSTITUTES.add("Range", [torch.int64])
def range_in_int32(g: Builder, outs: Sequence[Like], start: Tensor, limit: Tensor, step: Tensor) -> Tensor | None:
    narrowed = [as_int32(g, x) for x in (start, limit, step)]
    # The kernel subtracts the ends.
    if any(x is None for x in narrowed) or not unwrapped_interval("Sub", [limit, start], {}).within(INT32):
        return None
    return g.emit("Range", narrowed, {}, [Like(torch.int32, outs[0].shape)])[0].to(torch.int64)
