from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance import OpCase, torch_version
from atenforge.conformance.spec.costs import Cost
from atenforge.ops import HALVES, aten
from atenforge.ops.linalg import (
    cholesky,
    ldl,
    least_squares,
    lu,
    norms,
    powers,
    qr,
    roots,
    samples,
    systems,
    triangular,
)
from atenforge.ops.linalg.samples import dominant, redrawn, refactored
from atenforge.ops.linalg.spectral_cases import DTYPES

_COMPLEX_QR = "autograd writes to the real part of a diagonal, a chain of views that changes the dtype"
_BY_SHAPE = "autograd has one formula for wide matrices, one for square and one for tall ones"
_PLAIN_SIZES = "PyTorch's definition, which autograd follows, takes plain sizes"
_ILL_CONDITIONED = "a condition number of 1e7 magnifies one rounding to 2e-9, on both sides"
_OLD, _NEW = torch_version < "2.14", torch_version >= "2.14"
_RESIDUALS = "whether the matrices are tall decides the rank of a batch's residuals"


def exact(name: str, *lowerings: Callable[..., Any], **options: Any) -> OpCase:
    """For a result that is unique, and that is computed in float64."""
    if "samples" in options:
        options.setdefault("dtypes", DTYPES)
    return OpCase(name, *lowerings, **options).judged_in_float64(
        dtypes=[*HALVES, torch.float32, torch.complex64],
        reason="PyTorch rounds at every step, and the matrix's condition number magnifies that",
    )


def other(name: str, op: Callable[..., Any], *lowerings: Callable[..., Any], **options: Any) -> OpCase:
    """An overload or an argument that no OpInfo reaches, of an algorithm that they do."""
    return exact(name, *lowerings, samples=samples.squares, op=op, resize=redrawn, **options)


CASES = [
    exact("linalg.solve_triangular", triangular.solve_triangular, resize=dominant()),
    exact("triangular_solve", triangular.triangular_solve, resize=dominant(1)),
    exact("linalg.lu_factor", lu.lu_factor, resize=redrawn).gradient_fixes_sizes(_BY_SHAPE),
    exact("linalg.lu_factor_ex", lu.lu_factor_ex, resize=redrawn).gradient_fixes_sizes(_BY_SHAPE),
    exact("linalg.lu", lu.linalg_lu, resize=redrawn).gradient_fixes_sizes(_BY_SHAPE),
    exact("lu", lu.lu_factor_ex, resize=redrawn).gradient_fixes_sizes(_BY_SHAPE),
    OpCase("lu_unpack", lu.lu_unpack, resize=refactored(0, torch.linalg.lu_factor)).gradient_fixes_sizes(_BY_SHAPE),
    OpCase(
        "lu_unpack.flags",
        lu.lu_unpack,
        samples=samples.unpacking_flags,
        op=torch.lu_unpack,
        dtypes=DTYPES,
        resize=refactored(0, torch.linalg.lu_factor),
    ),
    exact("linalg.lu_solve", lu.linalg_lu_solve, resize=refactored(0, torch.linalg.lu_factor)),
    exact("lu_solve", lu.lu_solve, resize=refactored(1, torch.linalg.lu_factor)),
    exact("linalg.solve", systems.solve, resize=redrawn),
    exact("linalg.solve_ex", systems.solve_ex, resize=redrawn),
    other("_linalg_solve_ex", lambda a: aten._linalg_solve_ex(a, a.mT), systems.solve_with_factors).xfail(
        reason="this private op returns the factors of the transpose where that spares it a copy",
        stage="mismatch",
        dtypes=[torch.float32, torch.float64],
        enabled_if=torch_version < "2.13",
    ),
    exact("solve.hard", systems.solve, samples=samples.systems, op=torch.linalg.solve, resize=redrawn)
    .tolerance({torch.float64: (5e-9, 1e-12)}, reason=_ILL_CONDITIONED)
    .tolerance(
        {torch.float64: (1e-12, 2e-10)},
        of_scale=True,
        matcher=lambda given: given.input.shape[-1] == 64,
        reason="of so many elements some are small, and carry the error of the largest: 5e-11 of it",
    ),
    exact("linalg.inv", systems.inv, resize=redrawn),
    exact("linalg.inv_ex", systems.inv_ex, resize=redrawn),
    other("inverse", torch.inverse, systems.inv),
    exact("inv.hard", systems.inv, samples=samples.invertible, op=torch.linalg.inv, resize=redrawn).tolerance(
        {torch.float64: (1e-12, 1e-10)},
        of_scale=True,
        reason="at a condition number of 1e7, PyTorch's own result is 5e-11 of its largest element from the exact one",
    ),
    exact("linalg.tensorinv", systems.tensorinv, resize=redrawn),
    exact("linalg.tensorsolve", systems.tensorsolve, resize=redrawn),
    exact("linalg.det", systems.det, resize=redrawn),
    other("det", torch.det, systems.det),
    other("_linalg_det", aten._linalg_det, systems.det_with_factors),
    exact("linalg.slogdet", systems.slogdet, resize=redrawn),
    other("_linalg_slogdet", aten._linalg_slogdet, systems.slogdet_with_factors),
    exact("slogdet.hard", systems.slogdet, samples=samples.invertible, op=torch.slogdet, resize=redrawn).tolerance(
        {torch.float64: (1e-12, 2e-9)}, reason=_ILL_CONDITIONED
    ),
    exact(
        "lu.saved_by_layout",
        systems.det,
        systems.slogdet,
        systems.solve,
        samples=samples.squares,
        op=samples.of_both_layouts,
        resize=redrawn,
    ).differentiated(),
    exact("logdet", systems.logdet, resize=redrawn),
    exact("linalg.cholesky", cholesky.cholesky, resize=dominant()),
    exact("linalg.cholesky_ex", cholesky.cholesky_ex, resize=dominant()),
    exact("cholesky", cholesky.cholesky, resize=dominant(), enabled_if=_OLD),
    exact(
        "cholesky.hard",
        cholesky.cholesky,
        samples=samples.positive_definite,
        op=torch.linalg.cholesky,
        resize=dominant(),
    ),
    exact("cholesky_solve", cholesky.cholesky_solve, resize=dominant(1)),
    exact("cholesky_inverse", cholesky.cholesky_inverse, resize=dominant()),
    exact("linalg.ldl_factor", ldl.ldl_factor, resize=redrawn),
    exact("linalg.ldl_factor_ex", ldl.ldl_factor_ex, resize=redrawn),
    exact("ldl_factor.hard", ldl.ldl_factor, samples=samples.indefinite, op=torch.linalg.ldl_factor, resize=redrawn),
    exact("linalg.ldl_solve", ldl.ldl_solve, resize=refactored(0, torch.linalg.ldl_factor)),
    exact(
        "ldl_solve.hard",
        ldl.ldl_solve,
        samples=samples.indefinite_systems,
        op=torch.linalg.ldl_solve,
        resize=refactored(0, torch.linalg.ldl_factor),
    ),
    exact("linalg.qr", qr.linalg_qr, resize=redrawn)
    .gradient_fixes_sizes(_BY_SHAPE)
    .xfail(reason=_COMPLEX_QR, stage="convert", dtypes=[torch.complex64], mode="backward"),
    other("linalg.qr.r", lambda a: torch.linalg.qr(a, "r"), qr.linalg_qr),
    exact("qr", qr.qr, resize=redrawn, enabled_if=_OLD)
    .gradient_fixes_sizes(_BY_SHAPE)
    .xfail(reason=_COMPLEX_QR, stage="convert", dtypes=[torch.complex64], mode="backward"),
    other("qr.complete", lambda a: torch.qr(a[..., 1:], some=False), qr.qr, enabled_if=_OLD),
    exact("geqrf", qr.geqrf, resize=redrawn),
    exact("linalg.householder_product", qr.householder_product).gradient_fixes_sizes(
        "autograd loops over the reflectors"
    ),
    other("orgqr", lambda a: torch.orgqr(*torch.geqrf(a)), qr.householder_product),
    exact("ormqr", qr.ormqr).gradient_fixes_sizes("autograd loops over the reflectors"),
    OpCase("linalg.matrix_rank", least_squares.matrix_rank, resize=redrawn),
    OpCase(
        "matrix_rank.hard",
        least_squares.matrix_rank,
        samples=samples.clear_rank,
        op=torch.linalg.matrix_rank,
        dtypes=DTYPES,
    ),
    OpCase(
        "matrix_rank.tol",
        least_squares.matrix_rank_above,
        samples=samples.cutoffs,
        op=torch.linalg.matrix_rank,
        dtypes=DTYPES,
    ),
    exact("linalg.pinv", least_squares.pinv, resize=redrawn),
    exact("pinverse", least_squares.pinverse, resize=redrawn),
    exact("pinv.hard", least_squares.pinv, samples=samples.clear_rank, op=torch.linalg.pinv, resize=redrawn),
    exact("pinv.rcond", least_squares.pinverse, samples=samples.cutoffs, op=torch.linalg.pinv, resize=redrawn),
    exact(
        "linalg.lstsq", least_squares.lstsq, resize=samples.with_a_right_side, fixed_dims=_RESIDUALS
    ).gradient_fixes_sizes(_BY_SHAPE),
    exact(
        "lstsq.hard",
        least_squares.lstsq,
        samples=samples.deficient_systems,
        op=torch.linalg.lstsq,
        resize=samples.with_a_right_side,
        fixed_dims=_RESIDUALS,
    ),
    exact("linalg.norm", norms.norm).gradient_fixes_sizes(_PLAIN_SIZES),
    exact("linalg.matrix_norm", norms.matrix_norm).gradient_fixes_sizes(_PLAIN_SIZES),
    exact("norm.nuc", norms.matrix_norm),
    other("nuclear_norm", lambda a: aten.nuclear_norm(a[0]), norms.nuclear_norm),
    other("nuclear_norm.dim", lambda a: aten.nuclear_norm.dim(a, [-1, 0], True), norms.nuclear_norm_over),
    exact("linalg.cond", norms.cond, resize=redrawn).gradient_fixes_sizes(_PLAIN_SIZES),
    exact("cond.orders", norms.cond, samples=samples.condition_orders, op=torch.linalg.cond, resize=redrawn).tolerance(
        {torch.float64: (1e-11, 1e-12)}, reason="a condition number of 1e4 magnifies one rounding to 2e-12"
    ),
    exact("linalg.matrix_power", powers.matrix_power, resize=redrawn),
    other("matrix_power", lambda a: torch.matrix_power(a, -5), powers.matrix_power),
    exact("matrix_exp", powers.matrix_exp),
    exact("matrix_exp.hard", powers.matrix_exp, samples=samples.exponents, op=torch.linalg.matrix_exp, resize=redrawn),
    exact("linalg.matrix_sqrth", roots.hermitian_root, resize=dominant(), enabled_if=_NEW),
    exact("linalg.polar", roots.polar, resize=redrawn, enabled_if=_NEW),
    exact("linalg.vander", powers.linalg_vander),
    exact("vander", powers.vander, samples=samples.vandermonde, op=torch.vander, dtypes=[*DTYPES, torch.int32]),
]


def _square(size: int = 256) -> list[torch.Tensor]:
    """Well-conditioned, with a determinant near 1."""
    return [torch.eye(size) + torch.randn(size, size) / (2 * size**0.5)]


def _symmetric() -> list[torch.Tensor]:
    return [a @ a.mT for a in _square()]


def _system(*operands: torch.Tensor) -> list[torch.Tensor]:
    return [*operands, torch.randn(256, 8)]


_SQUARE, _SYSTEM = "256 by 256", "256 by 256, with 8 right-hand sides"

COSTS = [
    Cost("linalg.eig", 97, "128 by 128", torch.linalg.eig, lambda: _square(128)),
    Cost("linalg.eigvals", 95, "128 by 128", torch.linalg.eigvals, lambda: _square(128)),
    Cost("linalg.det", 46, _SQUARE, torch.linalg.det, _square),
    Cost("linalg.slogdet", 50, _SQUARE, torch.linalg.slogdet, _square),
    Cost("linalg.lu_factor", 37, _SQUARE, torch.linalg.lu_factor, _square),
    Cost("linalg.ldl_factor", 72, _SQUARE, torch.linalg.ldl_factor, _symmetric),
    Cost("linalg.solve", 43, _SYSTEM, torch.linalg.solve, lambda: _system(*_square())),
    Cost("linalg.lu_solve", 58, _SYSTEM, torch.linalg.lu_solve, lambda: _system(*torch.linalg.lu_factor(*_square()))),
    Cost(
        "linalg.ldl_solve",
        230,
        _SYSTEM,
        torch.linalg.ldl_solve,
        lambda: _system(*torch.linalg.ldl_factor(*_symmetric())),
    ),
    Cost("cholesky_solve", 56, _SYSTEM, lambda a, b: torch.cholesky_solve(b, a), lambda: _system(*_square())),
    Cost(
        "linalg.solve_triangular",
        85,
        _SYSTEM,
        lambda a, b: torch.linalg.solve_triangular(a, b, upper=True),
        lambda: _system(*_square()),
    ),
]
