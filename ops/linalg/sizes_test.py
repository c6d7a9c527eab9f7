"""Right values at sizes past those of the samples, where other algorithms take over, from one file for all sizes."""

import functools

import pytest
import torch
from torch import linalg

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.linalg import eigenvalues, least_squares, spectra, systems
from atenforge.ops.runtimes.choice import parse_target

WIDE = [torch.float64, torch.complex128]


@functools.cache
def session(lowering, dtype, *options):
    g = Builder(parse_target())
    results = list(lowering(g, g.input("a", dtype, ["batch", "n", "n"]), *options))
    return LoadedModel(assemble(g, results)), [x.is_complex for x in results]


def run(lowering, a, *options):
    running, are_complex = session(lowering, a.dtype, *options)
    results = zip(running.run([a.contiguous()]), are_complex, strict=True)
    return [torch.complex(x[..., 0], x[..., 1]) if is_complex else x for x, is_complex in results]


def random(size, dtype, seed=0):
    return torch.randn(size, size, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def with_spectrum(values, dtype):
    basis = linalg.qr(random(len(values), dtype)).Q
    return basis * values.to(dtype) @ basis.mH


def tridiagonal(diagonal, couplings):
    return diagonal.diag() + couplings.diag(1) + couplings.diag(-1)


def hard_hermitian(size, dtype):
    steps = torch.arange(size, dtype=torch.float64)
    ones = torch.ones(size - 1, dtype=torch.float64)
    matrices = [
        random(size, dtype) + random(size, dtype).mH,
        torch.zeros(size, size),
        torch.ones(size, size),
        with_spectrum(steps % 3 - 1, dtype),
        with_spectrum(1 + steps * 1e-15, dtype),
        with_spectrum(10 ** (-16 * steps / size), dtype),
        tridiagonal(0 * steps + 2, -ones),
        # Wilkinson's matrix has pairs of very close eigenvalues, and copies that are glued together have clusters.
        tridiagonal((steps - size // 2).abs(), ones),
        tridiagonal((steps % 11 - 5).abs(), ones.where(steps[1:] % 11 != 0, 1e-12)),
    ]
    return torch.stack([a.to(dtype) for a in matrices])


def assert_within_roundings(actual, exact, roundings, dtype=torch.float64):
    """Of each matrix's largest entry."""
    errors = (actual - exact).abs().flatten(1).amax(1)
    bounds = roundings * torch.finfo(dtype).eps * exact.abs().flatten(1).amax(1)
    assert (errors <= bounds).all(), errors / bounds


def assert_unitary(a, roundings, dtype=torch.float64):
    assert_within_roundings(a.mH @ a, torch.eye(a.shape[-1]).expand(a.shape), roundings, dtype)


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("size", [8, 9, 32, 70])
def test_eigh(size, dtype):
    a = hard_hermitian(size, dtype)
    values, vectors = run(spectra.eigh, a, "L")
    assert_within_roundings(values, linalg.eigvalsh(a), 8 * size)
    assert_unitary(vectors, 8 * size)
    assert_within_roundings(vectors * values[:, None] @ vectors.mH, a, 16 * size)


def test_eigh_of_a_diagonal_matrix_is_exact():
    entries = torch.tensor([0, 0, 1, 1, 1, -3, 1e-20, 1e10, 7, 7, 0.1], dtype=torch.float64)
    values, vectors = run(spectra.eigh, entries.diag()[None], "L")
    assert torch.equal(values[0], entries.sort().values)
    assert vectors.count_nonzero() == len(entries)


@pytest.mark.parametrize("dtype", [torch.float32, *WIDE])
@pytest.mark.parametrize("size", [9, 45])
def test_svd(size, dtype):
    wide = torch.promote_types(dtype, torch.float64)
    a = (hard_hermitian(size, wide) @ linalg.qr(random(size, wide, seed=1)).Q).to(dtype)
    roundings = 8 if dtype == torch.float32 else 32 * size
    u, values, vh = (x.to(wide) for x in run(spectra.svd, a, False))
    assert_within_roundings(values, linalg.svdvals(a.to(wide)), roundings, dtype)
    assert_unitary(u, roundings, dtype)
    assert_unitary(vh, roundings, dtype)
    assert_within_roundings(u * values[:, None] @ vh, a, roundings, dtype)


@pytest.mark.parametrize("dtype", WIDE)
def test_eig(dtype):
    size = 36
    cycle, blocks = torch.eye(size).roll(1, 0), torch.block_diag(*[random(size // 3, dtype)] * 3)
    a = torch.stack([x.to(dtype) for x in (random(size, dtype), cycle, blocks, torch.ones(size, size))])
    values, vectors = run(eigenvalues.eig, a)
    assert_within_roundings(values.abs().sort().values, linalg.eigvals(a).abs().sort().values, 32 * size)
    assert_within_roundings(values.real.sort().values, linalg.eigvals(a).real.sort().values, 32 * size)
    assert_within_roundings(a.to(values.dtype) @ vectors, vectors * values[:, None], 32 * size)


@pytest.mark.parametrize("dtype", WIDE)
def test_lu_moves_earlier_multipliers_with_their_rows(dtype):
    a = torch.stack([random(90, dtype, seed) for seed in range(3)])
    determinant, packed, pivots = run(systems.det_with_factors, a)
    expected = linalg.lu_factor(a if a.is_complex() else a.mT)
    assert torch.equal(pivots, expected.pivots)
    torch.testing.assert_close(packed, expected.LU)
    torch.testing.assert_close(determinant, linalg.det(a))


@pytest.mark.parametrize(("lowering", "options"), [(spectra.eigh, ["L"]), (spectra.svd, [False])], ids=["eigh", "svd"])
def test_a_large_matrix_that_is_not_finite_spares_its_batch(lowering, options):
    a = hard_hermitian(20, torch.float64)[:3]
    a[1, 5, 2], a[2, 7, 7] = torch.nan, torch.inf
    for result in run(lowering, a, *options):
        assert result[0].isfinite().all()
        assert result[1:].isnan().all()


@pytest.mark.parametrize("shape", [(0, 20, 20), (2, 0, 0), (2, 1, 1)])
def test_the_same_files_take_the_smallest_sizes(shape):
    a = torch.full(shape, 3.0, dtype=torch.float64)
    torch.testing.assert_close(run(spectra.eigh, a, "L")[0], linalg.eigvalsh(a))
    torch.testing.assert_close(run(spectra.svd, a, False)[1], linalg.svdvals(a))
    torch.testing.assert_close(run(eigenvalues.eig, a)[0], linalg.eigvals(a))


@functools.cache
def least_squares_session(dtype: torch.dtype) -> LoadedModel:
    g = Builder(parse_target())
    a, b = g.input("a", dtype, ["batch", "m", "n"]), g.input("b", dtype, ["batch", "m", "k"])
    x, _, rank, _ = least_squares.lstsq(g, a, b, 1e-6, driver="gelsy")
    return LoadedModel(assemble(g, [x, rank]))


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("shape", [(70, 30), (30, 30), (30, 70)], ids=["tall", "square", "wide"])
@pytest.mark.parametrize("least", [0.5, 1e-4, 2e-6, 5e-7, 0], ids=lambda least: f"least_{least}")
def test_lstsq_cuts_off_the_same_values_by_qr_or_svd(least: float, shape: tuple[int, int], dtype: torch.dtype) -> None:
    """The second matrix's least singular value lies far above the cutoff, just above it, or below it."""
    values = torch.ones(2, 1, min(shape), dtype=dtype)
    values[1, 0, -1] = least
    left, right = (linalg.qr(random(size, dtype, seed)).Q[:, : min(shape)] for seed, size in enumerate(shape))
    a = left * values @ right.mH
    b = a @ random(shape[1], dtype, seed=2)[:, :3] + 1e-9 * random(shape[0], dtype, seed=3)[:, :3]
    x, rank = least_squares_session(dtype).run([a, b])
    expected = linalg.lstsq(a, b, 1e-6, driver="gelsd")
    assert torch.equal(rank, expected.rank)
    torch.testing.assert_close(torch.view_as_complex(x) if dtype.is_complex else x, expected.solution)
