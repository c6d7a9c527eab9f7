"""Matrix norms and condition numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Scalar, Tensor, UnsupportedError, aten, axes, axis, lowers, opmath
from atenforge.ops.linalg.matrices import MATRIX, largest, rounded, wide
from atenforge.ops.linalg.spectra import singular_values
from atenforge.ops.linalg.systems import wide_inverse
from atenforge.ops.reduction.norms import vector_norm


def _fixed(order: Scalar | str) -> float | str:
    return order if isinstance(order, str) else float(order)  # type: ignore[arg-type]


def _norm(g: Builder, a: Tensor, order: float | str) -> Tensor:
    """Of the matrices in the last two dims. All but the Frobenius norm."""
    if isinstance(order, str):
        return g.sum(singular_values(g, a), -1)
    if abs(order) == 2:
        candidates = singular_values(g, a)
    elif abs(order) in (1, math.inf):
        candidates = g.sum(abs(a), -2 if abs(order) == 1 else -1)
    else:
        raise UnsupportedError(f"there is no matrix norm of order {order}")
    return g.squeeze(largest(candidates, -1), -1) if order > 0 else g.amin(candidates, -1)


@lowers(aten.linalg_matrix_norm.default, aten.linalg_matrix_norm.str_ord)
def matrix_norm(
    g: Builder, x: Tensor, order: Scalar | str, dims: Sequence[int], keepdim: bool, *, dtype: torch.dtype | None = None
) -> Tensor:
    order = _fixed(order)
    if order == "fro":
        return vector_norm(g, x, 2, dims, keepdim, dtype=dtype)
    x = x.to(dtype)
    pair = [axis(dim, x.rank) for dim in dims]
    matrices = g.permute(x, [dim for dim in range(x.rank) if dim not in pair] + pair)
    result = rounded(_norm(g, matrices.to(opmath(x.dtype)), order), x)
    return g.unsqueeze(result, *axes(dims, x.rank)) if keepdim else result


@lowers(aten.linalg_norm.default, aten.linalg_norm.ord_str)
def norm(
    g: Builder,
    x: Tensor,
    order: Scalar | str | None,
    dims: Sequence[int] | None,
    keepdim: bool,
    *,
    dtype: torch.dtype | None,
) -> Tensor:
    if isinstance(order, str) or (order is not None and (x.rank if dims is None else len(dims)) == 2):
        return matrix_norm(g, x, order, dims or MATRIX, keepdim, dtype=dtype)
    return vector_norm(g, x, order, dims, keepdim, dtype=dtype)


@lowers("aten::nuclear_norm.dim")
def nuclear_norm_over(g: Builder, x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    return matrix_norm(g, x, "nuc", dims, keepdim)


@lowers("aten::nuclear_norm")
def nuclear_norm(g: Builder, x: Tensor, keepdim: bool) -> Tensor:
    return matrix_norm(g, x, "nuc", MATRIX, keepdim)


@lowers(aten.linalg_cond.default, aten.linalg_cond.p_str)
def cond(g: Builder, a: Tensor, order: Scalar | str | None) -> Tensor:
    """‖A‖ ‖A⁻¹‖, which is infinite for a singular matrix and 0 for an empty one."""
    order = 2 if order is None else _fixed(order)
    if order in (2, -2):
        values = singular_values(g, a)
        top, bottom = g.squeeze(largest(values, -1), -1), g.amin(values, -1)
        result = top / bottom if order == 2 else bottom / top
    elif order == "nuc":
        values = singular_values(g, a)
        result = g.sum(values, -1) * g.sum(1 / values, -1)
    else:
        forward, backward = (matrix_norm(g, x, order, MATRIX, False) for x in (wide(a), wide_inverse(g, a)[0]))
        result = g.where(g.isnan(forward * backward), math.inf, forward * backward)
    return rounded(g.where(g.count(a, MATRIX) == 0, 0, result), a)
