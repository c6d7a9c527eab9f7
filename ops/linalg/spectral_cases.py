"""Factorizations that are not unique are judged by what defines them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.conformance import OpCase, Results
from atenforge.ops import aten
from atenforge.ops.linalg import eigenvalues, lu, qr, samples, spectra

_PHASE_CHECK: dict[str, Any] = {
    "reason": "autograd reads from the values whether the loss depends on the phases of complex vectors",
    "stage": "convert",
    "dtypes": [torch.complex64],
    "mode": "backward",
    "matcher": lambda given: given.input.numel() > 0,
}
_SKETCH = "it asks whether the matrix is wide, and autograd whether its factors are square"
DTYPES = (torch.float32, torch.float64, torch.complex64)


def _wide(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float64))


def _assert_near(
    actual: torch.Tensor, exact: torch.Tensor, like: torch.Tensor, what: str, terms: torch.Tensor | None = None
) -> None:
    """To within a few roundings of each matrix's largest entry; in float64, a few for each row. A difference has the
    roundings of its `terms`."""
    if exact.numel():
        roundings = 32 * max(like.shape[-2:]) if like.dtype == torch.float64 else 8
        scale = (exact.abs() if terms is None else exact.abs().maximum(terms.abs())).amax((-2, -1), keepdim=True)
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


def has_eigenvalues(results: Results) -> None:
    """In any order. Those of a real matrix that are real have no imaginary part at all."""
    a, ours = results.sample.input, _wide(results.actual[0])
    if not ours.numel():
        return
    exact = torch.linalg.eigvals(_wide(a))
    distances = (ours[..., None] - exact[..., None, :]).abs()
    _assert_near(exact.gather(-1, distances.argmin(-1))[..., None], ours[..., None], a, "Λ")
    _assert_near(ours.gather(-1, distances.argmin(-2))[..., None], exact[..., None], a, "Λ")
    if not a.is_complex():
        assert ((ours.imag == 0).sum(-1) >= (exact.imag == 0).sum(-1)).all(), "a real eigenvalue is not real"


def has_eigenvectors(results: Results) -> None:
    a, (values, vectors) = results.sample.input, map(_wide, results.actual)
    lengths = torch.linalg.vector_norm(vectors, dim=-2, keepdim=True)
    _assert_near(lengths, torch.ones_like(lengths), a, "a vector's length")
    whole = a.to(vectors.dtype)
    _assert_near(whole + (whole @ vectors - vectors * values[..., None, :]), whole, a, "A V - V Λ")


def is_eig(results: Results) -> None:
    has_eigenvalues(results)
    has_eigenvectors(results)


def is_projection(results: Results) -> None:
    """A randomized SVD is the exact one of its matrix projected onto the span of U, or for a wide one of V."""
    sample, (u, s, v) = results.sample, map(_wide, results.actual)
    a = _wide(sample.input) @ _wide(sample.args[0]).mT
    a = a if sample.kwargs.get("M") is None else a - sample.kwargs["M"]
    a = a - a.mean(-2, keepdim=True) if sample.kwargs.get("center") else a
    _assert_orthonormal(u, sample.input, "U")
    _assert_orthonormal(v, sample.input, "V")
    whole = sample.kwargs.get("M") is None and sample.input.shape[-1] <= sample.kwargs["q"]
    projected = a if whole else a @ v @ v.mH if a.shape[-2] < a.shape[-1] else u @ u.mH @ a
    _assert_near(u * s[..., None, :] @ v.mH, projected, sample.input, "U S Vᴴ", sample.kwargs.get("M"))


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


def _unsigned_svd(factors: Sequence[torch.Tensor], *, transposed: bool = True) -> list[torch.Tensor]:
    """All that does not depend on the vectors' signs, or on how a full basis is completed."""
    u, s, v = factors
    u, v = u[..., : s.shape[-1]], (v.mH if transposed else v)[..., : s.shape[-1]]
    return [s, u.abs(), v.abs(), u @ v.mH]


def _unsigned_legacy_svd(factors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return _unsigned_svd(factors, transposed=False)


def _in_order(values: torch.Tensor, vectors: torch.Tensor | None = None) -> list[torch.Tensor]:
    """Eigenvalues along a line that tells conjugates apart, and the sizes of their vectors' entries."""
    order = (values.real + 0.1 * values.imag).detach().argsort(-1)
    if vectors is None:
        return [values.gather(-1, order)]
    return [values.gather(-1, order), vectors.abs().gather(-1, order.unsqueeze(-2).expand(vectors.shape))]


CASES = [
    OpCase("linalg.svd", spectra.svd, comparison=is_svd).differentiated(_unsigned_svd).xfail(**_PHASE_CHECK),
    OpCase("svd", spectra.legacy_svd, comparison=lambda results: is_svd(results, transposed=False))
    .differentiated(_unsigned_legacy_svd)
    .xfail(**_PHASE_CHECK),
    OpCase("linalg.svdvals", spectra.svdvals, comparison=has_singular_values),
    OpCase(
        "_linalg_svd",
        spectra.svd_or_values,
        samples=samples.squares,
        dtypes=DTYPES,
        op=aten._linalg_svd,
        comparison=is_svd,
    ),
    OpCase(
        "_linalg_svd.values",
        spectra.svd_or_values,
        samples=samples.squares,
        dtypes=DTYPES,
        op=lambda a: aten._linalg_svd(a, compute_uv=False),
        comparison=lambda results: has_singular_values(results, 1),
    ),
    OpCase("linalg.eigh", spectra.eigh, comparison=is_eigh).differentiated(lambda found: (found[0], found[1].abs())),
    OpCase("linalg.eigvalsh", spectra.eigvalsh, comparison=is_eigh),
    OpCase(
        "_linalg_eigh", spectra.eigh, samples=samples.squares, dtypes=DTYPES, op=aten._linalg_eigh, comparison=is_eigh
    ),
    OpCase("linalg.eig", eigenvalues.eig, comparison=is_eig, resize=samples.redrawn).differentiated(
        lambda found: _in_order(*found)
    ),
    OpCase("linalg.eigvals", eigenvalues.eigvals, comparison=has_eigenvalues, resize=samples.redrawn).differentiated(
        _in_order
    ),
    OpCase(
        "_linalg_eigvals",
        eigenvalues.eigvals,
        samples=samples.squares,
        dtypes=DTYPES,
        op=lambda a: aten._linalg_eigvals(a),
        comparison=has_eigenvalues,
        resize=samples.redrawn,
    ),
    OpCase(
        "eig.hard",
        eigenvalues.eig,
        samples=samples.separated_eigenvalues,
        op=torch.linalg.eig,
        dtypes=DTYPES,
        comparison=is_eig,
        resize=samples.redrawn,
    ),
    OpCase(
        "eig.defective",
        eigenvalues.eig,
        samples=samples.defective,
        op=torch.linalg.eig,
        dtypes=DTYPES,
        comparison=has_eigenvectors,
    ),
    OpCase("svd_lowrank", spectra.svd, comparison=is_projection)
    .differentiated(_unsigned_legacy_svd)
    .xfail(**_PHASE_CHECK)
    .gradient_fixes_sizes(_SKETCH),
    OpCase("pca_lowrank", spectra.svd, comparison=is_projection)
    .differentiated(_unsigned_legacy_svd)
    .xfail(**_PHASE_CHECK)
    .gradient_fixes_sizes(_SKETCH),
    OpCase("svd.hard", spectra.svd, samples=samples.any_rank, op=torch.linalg.svd, dtypes=DTYPES, comparison=is_svd),
    OpCase(
        "eigh.hard", spectra.eigh, samples=samples.hermitian, op=torch.linalg.eigh, dtypes=DTYPES, comparison=is_eigh
    ),
    OpCase("qr.hard", qr.linalg_qr, samples=samples.any_rank, op=torch.linalg.qr, dtypes=DTYPES, comparison=is_qr),
    OpCase("lu.hard", lu.linalg_lu, samples=samples.any_rank, op=torch.linalg.lu, dtypes=DTYPES, comparison=is_lu),
]
