from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance import OpCase, sample
from atenforge.ops import HALVES, aten
from atenforge.ops.linalg import cholesky, least_squares, lu, norms, powers, qr, samples, systems, triangular
from atenforge.ops.linalg.samples import dominant, redrawn, refactored
from atenforge.ops.linalg.spectral_cases import DTYPES

_RESIDUALS = "whether the matrices are tall decides the rank of a batch's residuals"


def exact(name: str, *lowerings: Callable[..., Any], **options: Any) -> OpCase:
    """For a result that is unique, and that is computed in float64."""
    if "samples" in options:
        options.setdefault("dtypes", DTYPES)
    return OpCase(name, *lowerings, **options).judged_in_float64(
        dtypes=[*HALVES, torch.float32, torch.complex64],
        reason="PyTorch rounds at every step, and the matrix's condition number magnifies that",
    )


def alias(op: Any, opinfo: str, *lowerings: Callable[..., Any], **options: Any) -> OpCase:
    return exact(str(op), *lowerings, opinfo=opinfo, op=op, **options)


CASES = [
    exact("linalg.solve_triangular", triangular.solve_triangular, resize=dominant()),
    exact("triangular_solve", triangular.triangular_solve, resize=dominant(1)),
    exact("linalg.lu_factor", lu.lu_factor, resize=redrawn),
    exact("linalg.lu_factor_ex", lu.lu_factor_ex, resize=redrawn),
    exact("linalg.lu", lu.linalg_lu, resize=redrawn),
    exact("lu", lu.lu_factor_ex, resize=redrawn),
    OpCase("lu_unpack", lu.lu_unpack, resize=refactored(0, torch.linalg.lu_factor)),
    OpCase(
        "lu_unpack.flags",
        samples=samples.unpacking_flags,
        op=torch.lu_unpack,
        dtypes=DTYPES,
        resize=refactored(0, torch.linalg.lu_factor),
    ),
    exact("linalg.lu_solve", lu.linalg_lu_solve, resize=refactored(0, torch.linalg.lu_factor)),
    exact("lu_solve", lu.lu_solve, resize=refactored(1, torch.linalg.lu_factor)),
    exact("linalg.solve", systems.solve, resize=redrawn),
    exact("linalg.solve_ex", systems.solve_ex, resize=redrawn),
    alias(aten._linalg_solve_ex, "linalg.solve", systems.solve_with_factors, resize=redrawn),
    exact("solve.hard", samples=samples.systems, op=torch.linalg.solve, resize=redrawn),
    exact("linalg.inv", systems.inv, resize=redrawn),
    exact("linalg.inv_ex", systems.inv_ex, resize=redrawn),
    alias(aten.inverse, "linalg.inv", resize=redrawn),
    exact("inv.hard", samples=samples.invertible, op=torch.linalg.inv, resize=redrawn),
    exact("linalg.tensorinv", systems.tensorinv, resize=redrawn),
    exact("linalg.tensorsolve", systems.tensorsolve, resize=redrawn),
    exact("linalg.det", systems.det, resize=redrawn),
    alias(aten.det, "linalg.det", resize=redrawn),
    alias(aten._linalg_det, "linalg.det", systems.det_with_factors, resize=redrawn),
    exact("linalg.slogdet", systems.slogdet, resize=redrawn),
    alias(aten._linalg_slogdet, "linalg.slogdet", systems.slogdet_with_factors, resize=redrawn),
    exact("slogdet.hard", samples=samples.invertible, op=torch.slogdet, resize=redrawn),
    exact("logdet", systems.logdet, resize=redrawn),
    exact("linalg.cholesky", cholesky.cholesky, resize=dominant()),
    exact("linalg.cholesky_ex", cholesky.cholesky_ex, resize=dominant()),
    exact("cholesky", cholesky.cholesky, resize=dominant()),
    exact("cholesky.hard", samples=samples.positive_definite, op=torch.linalg.cholesky, resize=dominant()),
    exact("cholesky_solve", cholesky.cholesky_solve, resize=dominant(1)),
    exact("cholesky_inverse", cholesky.cholesky_inverse, resize=dominant()),
    exact("linalg.qr", qr.linalg_qr, resize=redrawn),
    exact("linalg.qr.r", opinfo="geqrf", op=lambda a: torch.linalg.qr(a, "r"), resize=redrawn),
    exact("qr", qr.qr, resize=redrawn),
    exact("qr.complete", opinfo="geqrf", op=lambda a: torch.qr(a, some=False), resize=redrawn),
    exact("geqrf", qr.geqrf, resize=redrawn),
    exact("linalg.householder_product", qr.householder_product),
    alias(aten.orgqr, "linalg.householder_product"),
    exact("ormqr", qr.ormqr),
    OpCase("linalg.matrix_rank", least_squares.matrix_rank, resize=redrawn),
    OpCase("matrix_rank.hard", samples=samples.clear_rank, op=torch.linalg.matrix_rank, dtypes=DTYPES),
    OpCase("matrix_rank.tol", samples=samples.cutoffs, op=torch.linalg.matrix_rank, dtypes=DTYPES),
    exact("linalg.pinv", least_squares.pinv, resize=redrawn),
    exact("pinverse", least_squares.pinverse, resize=redrawn),
    exact("pinv.hard", samples=samples.clear_rank, op=torch.linalg.pinv, resize=redrawn),
    exact("pinv.rcond", samples=samples.cutoffs, op=torch.linalg.pinv, resize=redrawn),
    exact("linalg.lstsq", least_squares.lstsq, resize=redrawn, fixed_dims=_RESIDUALS),
    exact(
        "lstsq.hard", samples=samples.deficient_systems, op=torch.linalg.lstsq, resize=redrawn, fixed_dims=_RESIDUALS
    ),
    exact("linalg.norm", norms.norm),
    exact("linalg.matrix_norm", norms.matrix_norm),
    exact("norm.nuc"),
    alias(aten.nuclear_norm, "norm.nuc", norms.nuclear_norm, wrangler=lambda s: sample(s.input)),
    alias(aten.nuclear_norm.dim, "linalg.cond", wrangler=lambda s: sample(s.input, [-1, 0], True)),
    exact("linalg.cond", norms.cond, resize=redrawn),
    exact("cond.orders", samples=samples.condition_orders, op=torch.linalg.cond, resize=redrawn),
    exact("linalg.matrix_power", powers.matrix_power, resize=redrawn),
    alias(aten.matrix_power, "linalg.matrix_power", resize=redrawn),
    exact("matrix_exp", powers.matrix_exp),
    exact("matrix_exp.hard", samples=samples.exponents, op=torch.linalg.matrix_exp, resize=redrawn),
    exact("linalg.vander", powers.linalg_vander),
    exact("vander", powers.vander, samples=samples.vandermonde, op=torch.vander, dtypes=[*DTYPES, torch.int32]),
]
