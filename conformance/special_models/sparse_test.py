"""Sparse and jagged tensors, and subclasses that hold others, inside a model that takes and gives dense ones."""

import warnings

import pytest
import torch
from torch import nested, nn
from torch.nn import functional
from torch.testing._internal.two_tensor import TwoTensor

from atenforge.converters.api import export
from atenforge.converters.errors import ExportError

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def assert_matches(model, inputs, *axes):
    """The first of `inputs` is the example. `axes` has those that vary, for each argument."""
    names = [f"input_{i}" for i in range(len(axes))]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The file")
        program = export(model, inputs[0], input_names=names, dynamic_axes=dict(zip(names, axes, strict=True)))
    for args in inputs:
        with torch.no_grad():
            torch.testing.assert_close(program(*args)[0], model(*args), equal_nan=True)
    return program


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
def test_a_stored_matrix_costs_only_its_elements(layout):
    """Dense, it would take 160 GB."""
    size, count = 200_000, 3_000
    model = nn.Module()
    matrix = torch.sparse_coo_tensor(torch.randint(size, (2, count)), torch.randn(count), (size, size))
    model.register_buffer("matrix", matrix.coalesce().to_sparse(layout=layout))
    model.forward = lambda x: model.matrix @ x + torch.sparse.mm(model.matrix.t(), x)
    program = assert_matches(model, [(torch.randn(size, n),) for n in (2, 1, 3)], [1])
    assert program.model_proto.ByteSize() < 30 * count


def graphs():
    sizes = (4, 5), (7, 60), (2, 1), (3, 0), (300_000, 50)
    return [(torch.randn(n, 3), torch.randint(n, (2, e)), torch.rand(e)) for n, e in sizes]


def adjacency(x, edges, weights):
    return torch.sparse_coo_tensor(edges, weights, (len(x), len(x)))


def normalized(x, edges, weights):
    matrix = adjacency(x, edges, weights).coalesce()
    degrees = torch.sparse.sum(matrix, 1).to_dense()
    (rows, _), values = matrix.indices(), matrix.values()
    return torch.sparse_coo_tensor(matrix.indices(), values / degrees[rows], matrix.shape) @ x


def rebuilt(x, edges, weights):
    matrix = adjacency(x, edges, weights).to_sparse_csr()
    assert (matrix.layout, matrix.is_sparse, x.is_sparse) == (torch.sparse_csr, False, False)
    return torch.sparse_csr_tensor(matrix.crow_indices(), matrix.col_indices(), matrix.values() * 2, matrix.shape) @ x


def written_when_dense(x, edges, weights):
    degrees = torch.sparse.sum(adjacency(x, edges, weights), 1)
    return degrees.to_dense().add_(1) * degrees.to_dense()


def branched(x, edges, weights):
    matrix = adjacency(x, edges, weights)
    return matrix @ x if x.sum() > 0 else matrix.t() @ x


ON_GRAPHS = {
    "product": lambda *graph: torch.sparse.mm(adjacency(*graph), graph[0]),
    "from the left": lambda *graph: graph[0].T @ adjacency(*graph),
    "two hops": lambda *graph: torch.sparse.mm(adjacency(*graph), adjacency(*graph)) @ graph[0],
    "attention": lambda *graph: torch.sparse.softmax(adjacency(*graph), 1) @ graph[0],
    "scaled rows": lambda *graph: (adjacency(*graph) * graph[0][:, :1]) @ graph[0],
    "count": lambda *graph: graph[0] * adjacency(*graph).coalesce()._nnz(),
    **{function.__name__: function for function in (normalized, rebuilt, written_when_dense, branched)},
}


@pytest.mark.parametrize("name", ON_GRAPHS)
def test_a_matrix_from_the_inputs(name):
    assert_matches(ON_GRAPHS[name], graphs(), [0], [1], [0])


def test_a_size_that_the_indices_give():
    inputs = [graph[1:] for graph in graphs()[:3]]
    assert_matches(lambda edges, weights: torch.sparse_coo_tensor(edges, weights).to_dense(), inputs, [1], [0])


def test_an_index_out_of_bounds_fails_the_run():
    x, edges, weights = graphs()[0]
    program = export(ON_GRAPHS["product"], (x, edges, weights))
    with pytest.raises(Exception, match="out of data bounds"):
        program(x, edges + 4, weights)


@pytest.mark.parametrize("part", [0, 1])
def test_a_write_to_its_parts_is_refused(part):
    def model(x, *parts):
        matrix = adjacency(x, *parts)
        parts[part].zero_()
        return matrix @ x

    with pytest.raises(ExportError, match="clone"):
        export(model, graphs()[0])


def test_what_a_file_cannot_hold_is_refused_with_advice():
    x = torch.eye(4)
    with pytest.raises(ExportError, match=r"returns a sparse tensor.*to_dense"):
        export(lambda x: x.to_sparse(), (x,))
    with pytest.raises(ExportError, match="pass its parts"):
        export(lambda x: x.to_dense(), (x.to_sparse(),))
    with pytest.raises(ExportError, match="sparse_bsr"):
        export(lambda x: x.to_sparse(layout=torch.sparse_bsr, blocksize=(2, 2)).to_dense(), (x,))
    with pytest.raises(ExportError, match="return their padded form"):
        export(lambda x: nested.nested_tensor_from_jagged(x, torch.tensor([0, 1, 4])), (x,))


def padded(x):
    return x.to_padded_tensor(-1.0, (x.shape[0], 6, 4))


def attended(x, **options):
    heads = x.unflatten(-1, (2, 2)).transpose(1, 2)
    return padded(functional.scaled_dot_product_attention(heads, heads, heads, **options).transpose(1, 2).flatten(2))


WEIGHT = torch.linspace(-1, 1, 16).reshape(4, 4)
ON_JAGGED = {
    "layers": lambda x: padded(functional.layer_norm(functional.linear(x, WEIGHT).relu_(), (4,)) + x),
    "own length": lambda x: x.to_padded_tensor(0.0),
    "mean": lambda x: x.mean(1),
    "softmax": lambda x: padded(x.softmax(1)),
    "rows": lambda x: (x.contiguous() @ WEIGHT).values(),
    "attention": attended,
}


@pytest.mark.parametrize("name", ON_JAGGED)
def test_a_jagged_tensor(name):
    inputs = [(torch.randn(ends[-1], 4), torch.tensor(ends)) for ends in ([0, 2, 5], [0, 6, 7, 9, 11], [0, 4])]
    assert_matches(lambda *parts: ON_JAGGED[name](nested.nested_tensor_from_jagged(*parts)), inputs, [0], [0])


@pytest.mark.parametrize("build", [nested.nested_tensor, nested.as_nested_tensor])
def test_a_jagged_tensor_from_a_list(build):
    inputs = [(torch.randn(a, 4), torch.randn(b, 4)) for a, b in ((2, 3), (5, 1), (4, 4))]
    assert_matches(lambda *rows: build(list(rows), layout=torch.jagged).sin().to_padded_tensor(0.0), inputs, [0], [0])


class Factored(torch.Tensor):
    """A matrix that is a product of two. It knows only the ops that `linear` is made of."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, left, right):
        matrix = torch.Tensor._make_wrapper_subclass(cls, (left.shape[0], right.shape[1]), dtype=left.dtype)
        matrix.left, matrix.right = left, right
        return matrix

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        if op is torch.ops.aten.t.default:
            return Factored(args[0].right.t(), args[0].left.t())
        if op is torch.ops.aten.addmm.default:
            return args[0] + args[1] @ args[2].left @ args[2].right
        raise NotImplementedError(op)


@pytest.mark.parametrize("shape", [(3, 6), (2, 3, 6)])
def test_a_subclass_is_asked_what_it_is_asked_in_eager(shape):
    weight, bias = Factored(torch.randn(5, 2), torch.randn(2, 6)), torch.randn(5)
    inputs = [(torch.randn(n, *shape[1:]),) for n in (shape[0], 1, 7)]
    assert_matches(lambda x: functional.linear(x, weight, bias), inputs, [0])


@pytest.mark.parametrize(
    ("function", "is_dynamic"),
    [
        (lambda x: functional.linear(x, WEIGHT).relu_().t().softmax(0), True),
        (lambda x: x[torch.tensor([0, 0])].sum(0) / x.shape[0], True),
        (lambda x: x.t().contiguous().reshape(-1, 2)[1:].split(2)[1] * 2, False),
    ],
)
def test_a_subclass_around_traced_tensors(function, is_dynamic):
    def model(x):
        pair = function(TwoTensor(x, x.cos()))
        return pair.a - pair.b

    assert_matches(model, [(torch.randn(n if is_dynamic else 3, 4),) for n in (3, 2, 6)], [0] * is_dynamic)
