"""Kernels that fail, crash or leave their result unwritten on empty tensors, in older versions of ONNX Runtime."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Like, Tensor, expands, known, opmath, same_shape

_NUMBERS = FLOATS + INTEGERS


def _with_neutral_element(op: str, g: Builder, x: Tensor, axes: Tensor, keepdims: int = 1) -> Tensor | None:
    assert axes.constant is not None
    over = axes.constant.tolist()
    if not (perhaps_empty := [dim for dim in over if not known(x.shape[dim] > 0)]):
        return None
    low, high = (-math.inf, math.inf) if x.is_floating else (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
    padded = g.pad(x, dict.fromkeys(perhaps_empty, (0, 1)), low if op == "ReduceMax" else high)
    return g.reduce(op, padded, over, bool(keepdims))


for _op in ("ReduceMax", "ReduceMin"):
    expands(_op, FLOATS, repair=True, fixed_in=(1, 21))(functools.partial(_with_neutral_element, _op))
    expands(_op, INTEGERS, repair=True, fixed_in=(1, 27))(functools.partial(_with_neutral_element, _op))


def _in_float32(op: str, g: Builder, x: Tensor, axis: int = -1) -> Tensor | None:
    """In float16 the runtime expands it into a ReduceMax, out of the reach of the repair above."""
    return None if known(x.shape[axis] > 0) else g.emit(op, [x.to(torch.float32)], {"axis": axis})[0].to(x.dtype)


for _op in ("Softmax", "LogSoftmax"):
    expands(_op, [torch.float16], repair=True, fixed_in=(1, 21))(functools.partial(_in_float32, _op))


@expands("TopK", _NUMBERS, repair=True, fixed_in=(1, 31))
def top_k_of_some_rows(g: Builder, x: Tensor, k: Tensor, axis: int = -1, **attributes: Any) -> Sequence[Tensor] | None:
    """Without rows, it divides by zero."""
    if known(x.numel > 0):
        return None
    shape = list(x.shape)
    shape[axis] = g.size_from(k, low=0)
    outs = [Like(x.dtype, shape), Like(torch.int64, shape)]
    return g.cond(
        x.numel > 0,
        lambda: g.op.TopK(x, k, axis=axis, out=outs, **attributes),
        lambda: [g.full(shape, 0, out.dtype) for out in outs],
    )


@expands("Gemm", FLOATS, repair=True, fixed_in=(1, 32))
def gemm_without_terms(
    g: Builder, a: Tensor, b: Tensor, addend: Tensor | None = None, **attributes: Any
) -> Tensor | None:
    """With no terms to sum, it forgets beta."""
    if addend is None or attributes.keys() - {"alpha"} != {"beta"} or known(a.shape[1] > 0):
        return None
    a, b, wide = (x.to(opmath(x.dtype)) for x in (a, b, addend))
    return (a @ b * attributes.get("alpha", 1) + wide * attributes["beta"]).to(addend.dtype)


@expands("MatMul", _NUMBERS, repair=True, fixed_in=(1, 32))
def matmul_of_empty_operands(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """It can't broadcast a batch of 1 to 0. Fused with a Transpose, it leaves a sum of no terms unwritten."""
    if a.rank < 2 or b.rank < 2 or (known(a.numel > 0) and known(b.numel > 0)):
        return None
    batch = g.broadcast_shape(a.shape[:-2], b.shape[:-2])
    if b.rank == 2 and a.rank > 2 and a.node and a.node.op == "Transpose":
        product = g.unflatten(g.flatten(a, 0, -2) @ b, 0, a.shape[:-1])
    elif b.rank > 2 and not same_shape(a.shape[:-2], b.shape[:-2]) and not known(math.prod(batch) > 0):
        product = g.expand(a, [*batch, -1, -1]) @ g.expand(b, [*batch, -1, -1])
    else:
        product = a @ b
    return product if known(a.shape[-1] > 0) else g.where(a.shape[-1] > 0, product, 0)
