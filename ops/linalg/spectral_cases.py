"""Factorizations that are not unique are judged by what defines them."""

from __future__ import annotations

import torch

from atenforge.conformance import OpCase, Results
from atenforge.ops import aten
from atenforge.ops.linalg import lu, qr, samples, spectra

DTYPES = (torch.float32, torch.float64, torch.complex64)


def _wide(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float64))


def _assert_near(actual: torch.Tensor, exact: torch.Tensor, like: torch.Tensor, what: str) -> None:
    """To within a few roundings of each matrix's largest entry; in float64, a few for each row."""
    if exact.numel():
        roundings = 32 * max(like.shape[-2:]) if like.dtype == torch.float64 else 8
        scale = exact.abs().amax((-2, -1), keepdim=True)
        error = ((actual - exact).abs() / scale.where(scale > 0, 1)).max() / torch.finfo(like.dtype).eps
        assert error <= roundings, f"{what} is off by {error:.3g} roundings"


def _assert_orthonormal(columns: torch.Tensor, like: torch.Tensor, what: str) -> None:
    gram = columns.mH @ columns
    _assert_near(gram, torch.eye(gram.shape[-1]).expand(gram.shape), like, f"{what}ᴴ {what}")


def has_singular_values(results: Results, position: int = 0) -> None:
    a = results.sample.input
    _assert_near(results.actual[position][..., None], torch.linalg.svdvals(_wide(a))[..., None], a, "S")


def is_svd(results: Results, *, transposed: bool = True) -> None:
    has_singular_values(results, 1)
    a, (u, s, v) = results.sample.input, map(_wide, results.actual)
    if not results.sample.argument(1, "compute_uv", True):
        assert not u.any(), "U is not zero"
        assert not v.any(), "V is not zero"
        return
    v, inner = v.mH if transposed else v, s.shape[-1]
    _assert_orthonormal(u, a, "U")
    _assert_orthonormal(v, a, "V")
    _assert_near(u[..., :inner] * s[..., None, :] @ v[..., :inner].mH, _wide(a), a, "U S Vᴴ")


def is_eigh(results: Results) -> None:
    a, triangle = results.sample.input, results.sample.argument(0, "UPLO", "L")
    values, basis = torch.linalg.eigh(_wide(a), triangle)
    _assert_near(results.actual[0][..., None], values[..., None], a, "Λ")
    if len(results.actual) > 1 and results.sample.argument(1, "compute_v", True):
        ours, vectors = map(_wide, results.actual)
        _assert_orthonormal(vectors, a, "V")
        whole = basis * values[..., None, :] @ basis.mH
        _assert_near(vectors * ours[..., None, :] @ vectors.mH, whole, a, "V Λ Vᴴ")


def is_qr(results: Results) -> None:
    a, (q, r) = results.sample.input, map(_wide, results.actual)
    assert torch.equal(r, r.triu()), "R is not triangular"
    _assert_orthonormal(q, a, "Q")
    _assert_near(q @ r, _wide(a), a, "Q R")


def is_lu(results: Results) -> None:
    a, (p, lower, upper) = results.sample.input, map(_wide, results.actual)
    assert torch.equal(lower, lower.tril()), "L is not triangular"
    assert torch.equal(upper, upper.triu()), "U is not triangular"
    # A complex pivot is the largest by |re| + |im|.
    assert (lower.abs() <= (1.4143 if a.is_complex() else 1)).all(), "a pivot was not the largest in its column"
    _assert_orthonormal(p, a, "P")
    _assert_near(p @ lower @ upper, _wide(a), a, "P L U")


CASES = [
    OpCase("linalg.svd", spectra.svd, comparison=is_svd),
    OpCase("svd", spectra.legacy_svd, comparison=lambda results: is_svd(results, transposed=False)),
    OpCase("linalg.svdvals", spectra.svdvals, comparison=has_singular_values),
    OpCase("_linalg_svd", spectra.svd_or_values, opinfo="linalg.svdvals", op=aten._linalg_svd, comparison=is_svd),
    OpCase(
        "_linalg_svd.values",
        opinfo="linalg.svdvals",
        op=lambda a: aten._linalg_svd(a, compute_uv=False),
        comparison=lambda results: has_singular_values(results, 1),
    ),
    OpCase("linalg.eigh", spectra.eigh, comparison=is_eigh),
    OpCase("linalg.eigvalsh", spectra.eigvalsh, comparison=is_eigh),
    OpCase("_linalg_eigh", spectra.eigh, opinfo="linalg.eigh", op=aten._linalg_eigh, comparison=is_eigh),
    OpCase("svd.hard", samples=samples.any_rank, op=torch.linalg.svd, dtypes=DTYPES, comparison=is_svd),
    OpCase("eigh.hard", samples=samples.hermitian, op=torch.linalg.eigh, dtypes=DTYPES, comparison=is_eigh),
    OpCase("qr.hard", qr.linalg_qr, samples=samples.any_rank, op=torch.linalg.qr, dtypes=DTYPES, comparison=is_qr),
    OpCase("lu.hard", lu.linalg_lu, samples=samples.any_rank, op=torch.linalg.lu, dtypes=DTYPES, comparison=is_lu),
]
