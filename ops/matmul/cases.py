from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance import OpCase, Sample
from atenforge.ops import FLOATS, HALVES, INTEGERS, aten
from atenforge.ops.matmul import einsum, grouped, matrices, samples, vectors


def contraction(name: str, *lowerings: Callable[..., Any], **options: Any) -> OpCase:
    reason = "the order of a sum of products is the BLAS's choice, and its rounding scales with the terms"
    by_dtype = dict.fromkeys([torch.float32, torch.complex64], (1.3e-6, 2e-7))
    return OpCase(name, *lowerings, **options).tolerance(by_dtype, of_scale=True, reason=reason)


def _with_broadcast_addend(sample: Sample) -> Sample | None:
    """Given an empty matrix, PyTorch's kernel forgets to broadcast the addend, against its own shape function."""
    matrix = sample.args[0]
    return sample if matrix.numel() or sample.input.shape == matrix.shape[:1] else None


def _product_of_transposes(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.matmul(*(x.transpose(-2, -1) if x.ndim > 1 else x for x in (a, b)))


def _covering_the_groups(sample: Sample) -> Sample | None:
    """PyTorch leaves uninitialized what lies past the last group."""
    a, b, *ends = sample.tensors
    if not ends:
        return sample
    extent = b.shape[1] if a.ndim == 3 else a.shape[0] if b.ndim == 3 else a.shape[1]
    within = ends[0].clamp(max=extent)
    within[-1:] = extent
    return sample.with_tensors([a, b, within])


_NUMBERS = (*FLOATS, *INTEGERS, torch.complex64)
_STEPWISE = "PyTorch rounds each intermediate to half precision"
_SEARCHED_DIM = "without `dim`, the op takes the first one of size 3"

CASES = [
    contraction("matmul", matrices.matmul),
    contraction("linalg.matmul", matrices.matmul, opinfo="matmul", op=torch.linalg.matmul),
    contraction("__rmatmul__", matrices.matmul),
    OpCase(
        "matmul.transposed",
        matrices.matmul,
        samples=samples.transposed_operands,
        op=_product_of_transposes,
        dtypes=_NUMBERS,
    ),
    contraction("mm", matrices.matmul),
    contraction("bmm", matrices.matmul),
    contraction("mv", matrices.matmul),
    OpCase("nn.functional.linear", matrices.linear).judged_in_float64(reason=_STEPWISE, mode="out"),
    contraction("addmm", matrices.addmm),
    contraction("addmv", matrices.addmm, resize=_with_broadcast_addend),
    contraction("baddbmm", matrices.addmm),
    OpCase("addmm.unread_addend", matrices.addmm, samples=samples.unread_addend, op=torch.addmm, dtypes=FLOATS),
    contraction("addbmm", matrices.addbmm).judged_in_float64(reason=_STEPWISE),
    OpCase("_int_mm", matrices.int_mm, samples=samples.int8_matrices, op=aten._int_mm.default, dtypes=[torch.int8]),
    contraction("linalg.multi_dot", matrices.multi_dot)
    .judged_in_float64(reason=_STEPWISE)
    .gradient_fixes_sizes("PyTorch's definition picks the order of the products by their sizes"),
    OpCase("dot", vectors.dot),
    OpCase("vdot", vectors.vdot),
    OpCase("linalg.vecdot", vectors.vecdot).judged_in_float64(reason=_STEPWISE),
    OpCase("outer", vectors.outer),
    OpCase("ger", vectors.outer, opinfo="outer", op=aten.ger.default),
    OpCase("addr", vectors.addr).judged_in_float64(reason=_STEPWISE),
    OpCase("kron", vectors.kron),
    OpCase("cross", vectors.cross, fixed_dims=_SEARCHED_DIM).judged_in_float64(reason=_STEPWISE),
    OpCase("linalg.cross", vectors.linalg_cross).judged_in_float64(reason=_STEPWISE),
    OpCase("inner", einsum.inner),
    contraction("tensordot", einsum.tensordot),
    OpCase("einsum", einsum.einsum),
    OpCase(
        "einsum.equations", einsum.einsum, samples=samples.equations, op=aten.einsum.default, dtypes=_NUMBERS
    ).judged_in_float64(reason=_STEPWISE),
    OpCase("nn.functional.bilinear", einsum.bilinear).judged_in_float64(reason=_STEPWISE),
    OpCase(
        "_trilinear", einsum.trilinear, samples=samples.trilinear, op=aten._trilinear.default, dtypes=_NUMBERS
    ).judged_in_float64(reason=_STEPWISE),
    OpCase(
        "_grouped_mm",
        grouped.grouped_mm,
        samples=samples.groups,
        op=aten._grouped_mm.default,
        dtypes=[torch.float32, *HALVES],
        fixed_dims="each group has a MatMul of its own",
        resize=_covering_the_groups,
    ),
]
