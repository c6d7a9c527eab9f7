"""Where PyTorch raises at run time, the result is never plausible. And no graph grows with its matrix."""

import math

import pytest
import torch
from torch import linalg

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.core.registry import lowerings
from atenforge.ops.linalg import cholesky, eigenvalues, ldl, least_squares, lu, powers, qr, spectra, systems
from atenforge.ops.runtimes.choice import parse_target

DTYPES = [torch.float32, torch.float64, torch.complex64]
SOUND = [[4, 1, 0], [1, 3, 1], [0, 1, 2]]
SINGULAR = [
    [[0, 0, 0], [0, 0, 0], [0, 0, 0]],
    [[1, 2, 3], [2, 4, 6], [1, 0, 1]],
    [[3, 3, 1], [7, 7, 2], [5, 5, 9]],
    [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
]
INDEFINITE = [
    [[-1, 0, 0], [0, 1, 0], [0, 0, 1]],
    [[1, 2, 0], [2, 1, 0], [0, 0, 1]],
    [[1, 0, 0], [0, 1, 1], [0, 1, 1]],
    [[1, 0, 0], [0, math.nan, 0], [0, 0, 1]],
]


def build(lowering, *inputs):
    lowerings()  # Registers the expansions too.
    g = Builder(parse_target())
    results = lowering(g, *(g.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(inputs)))
    return assemble(g, list(results) if isinstance(results, list | tuple) else [results])


def run(lowering, *inputs):
    return LoadedModel(build(lowering, *inputs)).run(inputs)


def assert_only_the_first_is_finite(result):
    assert result[0].isfinite().all()
    assert not result[1:].isfinite().any()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "lowering",
    [
        systems.inv,
        lambda g, a: systems.solve(g, a, a),
        lambda g, a: systems.solve(g, a, a, left=False),
        lambda g, a: powers.matrix_power(g, a, -2),
        lambda g, a: lu.lu_factor(g, a, pivot=True)[0],
    ],
    ids=["inv", "solve", "solve_right", "matrix_power", "lu_factor"],
)
def test_a_singular_matrix_gives_nan_and_spares_its_batch(lowering, dtype):
    assert_only_the_first_is_finite(*run(lowering, torch.tensor([SOUND, *SINGULAR], dtype=dtype)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_singular_matrix_has_its_info_and_no_determinant(dtype):
    a = torch.tensor([SOUND, *SINGULAR], dtype=dtype)
    info, det, log = run(lambda g, a: [systems.inv_ex(g, a)[1], systems.det(g, a), systems.slogdet(g, a)[1]], a)
    assert info.tolist() == [0, 1, 3, 2, 3]
    assert not det[1:].any()
    assert (log[1:] == -math.inf).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_of_an_indefinite_matrix(upper, dtype):
    a = torch.tensor([SOUND, *INDEFINITE], dtype=dtype)
    factor, info = run(lambda g, a: cholesky.cholesky_ex(g, a, upper=upper), a)
    assert_only_the_first_is_finite(factor)
    assert info.tolist() == [0, 1, 2, 3, 2]


def test_cholesky_inverse_of_a_singular_factor():
    factors = torch.stack([torch.eye(3), torch.tensor([0.0, 1, 1]).diag()])
    assert_only_the_first_is_finite(*run(lambda g, a: cholesky.cholesky_inverse(g, a, False), factors))


def test_ldl_of_a_singular_matrix():
    a = torch.tensor([SOUND, SINGULAR[0], INDEFINITE[2]], dtype=torch.float32)
    packed, _, info = run(lambda g, a: ldl.ldl_factor_ex(g, a, hermitian=False, check_errors=True), a)
    assert_only_the_first_is_finite(packed)
    assert info.tolist() == [0, 1, 3]


def test_lstsq_that_takes_full_rank_for_granted():
    a = torch.tensor([SOUND, *SINGULAR[:2]], dtype=torch.float32)
    assert_only_the_first_is_finite(*run(lambda g, a: least_squares.lstsq(g, a, a, None, driver="gels")[0], a))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "lowering",
    [
        lambda g, a: spectra.svd(g, a, True),
        lambda g, a: spectra.eigh(g, a, "L"),
        lambda g, a: least_squares.pinverse(g, a, 1e-15),
        powers.matrix_exp,
        eigenvalues.eig,
    ],
    ids=["svd", "eigh", "pinv", "matrix_exp", "eig"],
)
def test_a_matrix_that_is_not_finite(lowering, dtype):
    a = torch.tensor([SOUND] * 3, dtype=dtype)
    a[1, 2, 0], a[2, 1, 1] = math.nan, math.inf
    for result in run(lowering, a):
        assert_only_the_first_is_finite(result)


def test_a_rank_cannot_be_nan_so_the_run_fails():
    with pytest.raises(Exception, match=r"has.no.rank"):
        run(lambda g, a: least_squares.matrix_rank_above(g, a, 0.1, False), torch.full((2, 2), math.nan))
    batch = torch.stack([torch.eye(2), torch.full((2, 2), math.nan)])
    with pytest.raises(Exception, match=r"has.no.rank"):
        run(lambda g, a: least_squares.lstsq(g, a, a, None, driver=None)[2], batch)


def test_lu_without_pivoting_which_pytorch_has_only_on_gpus():
    a = torch.tensor([[1.0, 2, 3], [4, 5, 6], [7, 8, 10]])
    permutation, lower, upper = run(lambda g, a: lu.linalg_lu(g, a, pivot=False), a)
    assert permutation.shape == (0,)
    assert lower.tolist() == [[1, 0, 0], [4, 1, 0], [7, 2, 1]]
    torch.testing.assert_close(upper, linalg.solve(lower, a))
    assert run(lambda g, a: lu.lu_factor(g, a, pivot=False), a)[1].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "lowering",
    [
        systems.inv,
        qr.geqrf,
        powers.matrix_exp,
        lambda g, a: cholesky.cholesky(g, a, False),
        lambda g, a: spectra.svd(g, a, True),
        lambda g, a: spectra.eigh(g, a, "L"),
    ],
    ids=["inv", "qr", "matrix_exp", "cholesky", "svd", "eigh"],
)
def test_the_graph_does_not_grow_with_the_matrix(lowering):
    medium, large = (len(list(build(lowering, torch.empty(n, n)).graph.all_nodes())) for n in (100, 1000))
    assert medium == large
