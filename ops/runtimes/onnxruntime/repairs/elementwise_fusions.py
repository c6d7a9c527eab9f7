"""Near misses of the passes that merge elementwise ops: DivMulFusion, FuseReluClip and the GELU fusions."""

from __future__ import annotations

import functools

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Tensor, expands, known, same
from atenforge.ops.runtimes.onnxruntime.repairs.patterns import barrier, number, operands, producer, unfused_add

# How many nodes to look at before giving up on telling whether a value is constant.
_SEARCH_LIMIT = 32


@expands("Div", [torch.int32, torch.int64], repair=True)
def integer_reciprocal(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """`1 / b * y` would become `y / b`, which truncates at another point."""
    if b.constant is not None or not all(same(size, 1) for size in a.shape):
        return None
    may_be_one = number(a) == 1 if a.constant is not None else _may_be_folded(a)
    return barrier(g, g.op.Div(a, b)) if may_be_one else None


@expands("Div", FLOATS, repair=True, fixed_in=(1, 23))
def float_reciprocal(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """DivMulFusion can crash 1.20 as it loads the model. The fusion of an RMS norm needs it, and is left alone."""
    return barrier(g, a / b) if number(a) == 1 and not producer(b, "Sqrt") else None


def _may_be_folded(x: Tensor) -> bool:
    """Whether the runtime may find `x` to be a constant, as it folds more ops than the builder does."""
    pending = [x]
    for _ in range(_SEARCH_LIMIT):
        if not pending:
            break
        value = pending.pop()
        if value.node is not None:
            pending += operands(value.node)
        elif value.constant is None:
            return False
    return True


def _keeping_added_dims(op: str, g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """A fusion drops a constant of one element, and with it the dims that it adds to the other operand."""
    if a.rank == b.rank:
        return None
    lower, higher = (a, b) if a.rank < b.rank else (b, a)
    if number(higher) is None:
        return None
    raised = g.unsqueeze(lower, *range(higher.rank - lower.rank))
    return g.emit(op, [raised if x is lower else x for x in (a, b)])[0]


for _op in ("Add", "Mul", "Div"):
    expands(_op, FLOATS, repair=True)(functools.partial(_keeping_added_dims, _op))


@expands("Add", [torch.float16, torch.float32], repair=True, fixed_in=(1, 32))
def bias_that_may_be_empty(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """Fused with a GELU, it would end the process by dividing by its length."""
    if min(a.rank, b.rank) != 1 or known(a.shape[-1] > 0) or known(b.shape[-1] > 0):
        return None
    return unfused_add(g, a, b)


@expands("Clip", [torch.float64, *INTEGERS], repair=True)
def clip_after_relu(g: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor | None:
    """The model wouldn't load: FuseReluClip can't read a bound of these dtypes."""
    return g.clamp(x, low, high) if producer(x, "Relu") else None
