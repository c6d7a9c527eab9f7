"""A file has no sparse inputs or outputs. Each sample builds its own from dense tensors, and gives dense ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import sparse
from torch.nn import functional

from atenforge.conformance import Make, OpCase, Sample, sample
from atenforge.conformance.exporting import past_the_dispatcher
from atenforge.ops import aten
from atenforge.ops.sparse import conversions, elements, jagged, products, tensors

_FLOATS = (torch.float32, torch.float64)
_NUMBERS = (*_FLOATS, torch.int64)
_COO, _CSR, _CSC = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc

Function = Callable[..., Any]


def _with_zeros(make: Make, *shape: int) -> torch.Tensor:
    return make(*shape, low=-3, high=3) * (make.index(*shape, high=3) == 0)


def _matrices(make: Make) -> Iterator[Sample]:
    """A matrix to make sparse, and a dense one of its shape."""
    yield from (sample(x, make(5, 7, low=-3, high=3)) for x in (_with_zeros(make, 5, 7), make(5, 7) * 0))


def _dense(y: Any) -> Any:
    return [*map(_dense, y)] if isinstance(y, list) else y.to_dense()


def _cases(name: str, function: Function, *layouts: torch.layout, dtypes: Any = _FLOATS) -> Iterator[OpCase]:
    def op(layout: torch.layout, x: torch.Tensor, other: torch.Tensor) -> Any:
        return _dense(function(x.to_sparse(layout=layout), other))

    for layout in layouts:
        label = f"{str(layout).removeprefix('torch.')}.{name}"
        yield OpCase(label, *_REACHED[name], op=functools.partial(op, layout), samples=_matrices, dtypes=dtypes)


def _elements(make: Make) -> Iterator[Sample]:
    """Thirty elements in twelve places must repeat."""
    for count in (30, 1, 0):
        yield sample(torch.stack([make.index(count, high=3), make.index(count, high=4)]), make(count), make(4, 5))


def _in_bounds(resized: Sample) -> Sample | None:
    return resized if resized.input.shape[0] == 2 else None


def _from_elements(build: Function, indices: torch.Tensor, values: torch.Tensor, other: torch.Tensor) -> Any:
    x = build(indices, values, [3, 4])
    merged = x.coalesce()
    return x.to_dense(), x @ other, x.abs().to_dense(), merged.indices(), merged.values(), x._indices(), x._values()


def _rows(make: Make) -> Iterator[Sample]:
    for dtype in (torch.int64, torch.int32):
        ends, others = torch.tensor([0, 0, 2, 2, 5], dtype=dtype), torch.tensor([1, 3, 0, 1, 2], dtype=dtype)
        yield sample(ends, others, make(5))


def _from_rows(build: Function, *parts: torch.Tensor) -> Any:
    by_rows, by_columns = (build(*parts, [4, 4], dtype=parts[2].dtype, layout=layout) for layout in (_CSR, _CSC))
    indices = by_rows.crow_indices(), by_rows.col_indices(), by_columns.ccol_indices(), by_columns.row_indices()
    return by_rows.to_dense(), by_columns.to_dense(), *indices


def _same_sizes(resized: Sample) -> None:
    """Offsets that are cut or repeated are no offsets, and PyTorch does not check them."""


def _hybrid(x: torch.Tensor) -> Any:
    rows = x.to_sparse(2)
    sums = [sparse.sum(rows, dims) for dims in ([0], [2], [0, 1])]
    return _dense([rows, rows.transpose(0, 1), *sums, sparse.softmax(rows, 1), sparse.softmax(rows, 2)])


def _counts(x: torch.Tensor) -> Any:
    rows = x.to_sparse(2)
    return rows._nnz(), rows.sparse_dim(), rows.dense_dim(), rows.is_coalesced()


def _cubes(make: Make) -> Iterator[Sample]:
    yield sample(_with_zeros(make, 3, 4, 5) * (make.index(3, 4, 1, high=2) == 0))


def _offsets() -> list[torch.Tensor]:
    return [torch.tensor([0, 2, 2, 7])]


def _packed_rows(make: Make) -> Iterator[Sample]:
    yield from (
        sample(make(7, *shape), _offsets(), [length], -1.0) for shape, length in (((3,), 6), ((3,), 3), ((), 5))
    )


def _padded_rows(make: Make) -> Iterator[Sample]:
    yield from (sample(make(3, 6, 2), _offsets(), count) for count in (7, None))


_UNARY: list[Function] = [
    torch.abs,
    torch.neg,
    torch.relu,
    torch.sign,
    torch.sin,
    torch.tanh,
    torch.expm1,
    torch.trunc,
    torch.round,
]
_ADDING_PRODUCTS: list[Function] = [torch.addmm, sparse.addmm]
_REACHED: dict[str, list[Function | str]] = {
    "to_dense": [conversions.to_dense, conversions.to_dtype, conversions.transpose_matrix],
    "to_sparse": [conversions.to_layout, conversions.to_rows, conversions.to_columns],
    "mm": [products.product],
    "mv": [aten.mv.default],
    "from_the_left": [products.product, products.linear],
    "linear": [products.linear],
    "by_sparse": [products.product],
    "addmm": [products.add_product],
    "mm.reduce": [products.reduced_product],
    "sampled_addmm": [products.sampled_product],
    "unary": [f"aten::{function.__name__}" for function in _UNARY],
    "mul": [elements.multiply],
    "scale": [elements.divide, elements.multiply, aten.pow.Tensor_Scalar],
    "add": [elements.add],
    "sub": [elements.subtract],
    "sparse_mask": [elements.masked],
    "sum": [elements.sum_all, elements.sum_keeping_layout],
    "sparse_sum": [elements.sum_all, elements.sum_along],
    "softmax": [elements.softmax, elements.log_softmax],
}
CASES = [
    *_cases("to_dense", lambda x, y: [x, x.t(), x.double(), x.clone()], _COO, _CSR, _CSC, dtypes=_NUMBERS),
    *_cases(
        "to_sparse",
        lambda x, y: [x.to_sparse(), x.to_sparse_csr().values(), x.to_sparse_csc().values()],
        _COO,
        _CSR,
        _CSC,
    ),
    *_cases("mm", lambda x, y: [x @ y.T, x.mm(y.T), sparse.mm(x, y.T), x.t() @ y], _COO, _CSR, _CSC),
    *_cases("mv", lambda x, y: [x @ y[0], x.mv(y[0])], _COO, _CSR),
    *_cases("from_the_left", lambda x, y: [y.T @ x, functional.linear(y, x)], _COO, _CSR),
    *_cases("linear", lambda x, y: functional.linear(y, x, y[:, 0]), _CSR),
    *_cases("by_sparse", lambda x, y: sparse.mm(x, x.t()), _COO),
    *_cases(
        "addmm",
        lambda x, y: [add(y[:, :1].expand(-1, len(y)), x, y.T, beta=0.5, alpha=2) for add in _ADDING_PRODUCTS],
        _COO,
        _CSR,
    ),
    *_cases("mm.reduce", lambda x, y: [sparse.mm(x, y.T, how) for how in ("sum", "mean", "amax", "amin")], _CSR),
    *_cases("sampled_addmm", lambda x, y: sparse.sampled_addmm(x, y, y.T @ y / 9, beta=0.5, alpha=0.25), _CSR),
    *_cases("unary", lambda x, y: [function(x) for function in _UNARY], _COO, _CSR),
    *_cases("mul", lambda x, y: [x * 2.5, x * y, y * x], _COO, _CSR),
    *_cases("scale", lambda x, y: [x / 4, x**2, x * y[:1], x * y[:, :1]], _COO),
    *_cases("add", lambda x, y: [y + x, x + x, x.add(x.abs(), alpha=2)], _COO, _CSR),
    *_cases("sub", lambda x, y: [y - x, x - x.abs()], _COO),
    *_cases("sparse_mask", lambda x, y: y.sparse_mask(x), _COO, _CSR),
    *_cases("sum", lambda x, y: [x.sum(), x.sum(0, keepdim=True), x.sum(1, keepdim=True)], _COO, _CSR),
    *_cases(
        "sparse_sum",
        lambda x, y: [x.sum(1), *(sparse.sum(x, dim, dtype) for dim in (None, 0) for dtype in (None, torch.float64))],
        _COO,
    ),
    *_cases("softmax", lambda x, y: [f(x, dim) for f in (sparse.softmax, sparse.log_softmax) for dim in (0, 1)], _COO),
    *(
        OpCase(
            name,
            tensors.from_coordinates,
            conversions.coalesce,
            op=functools.partial(_from_elements, op),
            samples=_elements,
            dtypes=_NUMBERS,
            resize=_in_bounds,
            fixed_dims="the number of sparse axes",
        )
        for name, op in (
            ("sparse_coo_tensor", torch.sparse_coo_tensor),
            ("sparse_coo_tensor.indices_size", past_the_dispatcher(aten.sparse_coo_tensor.indices_size)),
            ("_sparse_coo_tensor_unsafe", aten._sparse_coo_tensor_unsafe),
        )
    ),
    *(
        OpCase(
            name,
            tensors.from_offsets,
            op=functools.partial(_from_rows, op),
            samples=_rows,
            dtypes=_NUMBERS,
            resize=_same_sizes,
        )
        for name, op in (
            ("sparse_compressed_tensor", torch.sparse_compressed_tensor),
            (
                "sparse_compressed_tensor.comp_plain_value_size",
                past_the_dispatcher(aten.sparse_compressed_tensor.comp_plain_value_size),
            ),
            ("_sparse_compressed_tensor_unsafe", aten._sparse_compressed_tensor_unsafe),
        )
    ),
    OpCase(
        "sparse_coo.dense_axes",
        conversions.to_coordinates,
        elements.sum_along,
        elements.softmax,
        op=_hybrid,
        samples=_cubes,
        dtypes=_FLOATS,
    ),
    OpCase(
        "sparse_coo.counts", conversions.count, conversions.is_coalesced, op=_counts, samples=_cubes, dtypes=_FLOATS
    ),
    OpCase("sparse_coo.bmm", products.product, op=lambda x: x.to_sparse().bmm(x.mT), samples=_cubes, dtypes=_FLOATS),
    *(
        OpCase(
            op.__name__.removesuffix(".default"), lowering, op=op, samples=samples, dtypes=_NUMBERS, resize=_same_sizes
        )
        for op, lowering, samples in (
            (aten._jagged_to_padded_dense_forward.default, jagged.to_padded, _packed_rows),
            (aten._padded_dense_to_jagged_forward.default, jagged.from_padded, _padded_rows),
        )
    ),
]
