"""Sparse tensors. To torch's C++ code a traced one is strided, since that code would look for its indices in memory."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.converters.frontends.eager.calls import call
from atenforge.converters.frontends.eager.overrides.table import attribute, method, overrides
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.tensors import Traced
from atenforge.ops import UnsupportedError, aten
from atenforge.ops.core.compounds import layout_of


def _layout(trace: Trace, x: Traced) -> torch.layout:
    return layout_of(x.variable.cell.value)


attribute("layout", _layout)
attribute("is_sparse", lambda trace, x: _layout(trace, x) == torch.sparse_coo)
attribute("is_sparse_csr", lambda trace, x: _layout(trace, x) == torch.sparse_csr)


@method("_nnz")
def _count(trace: Trace, x: torch.Tensor) -> Any:
    return call(trace, aten._nnz.default, x)


@overrides(torch.sparse_coo_tensor)
def _coordinates(
    trace: Trace, indices: Any = None, values: Any = None, size: Any = None, dtype: Any = None, **options: Any
) -> Any:
    if values is None:
        return NotImplemented
    indices, values = torch.as_tensor(indices, dtype=torch.int64), torch.as_tensor(values, dtype=dtype)
    if size is None:
        size = [*(_extent(row) for row in indices), *values.shape[1:]]
    _require_unwritten(trace, indices)
    sizes, is_coalesced = [*map(trace.number, size)], options.get("is_coalesced")
    return call(trace, aten._sparse_coo_tensor_unsafe.default, indices, values, sizes, is_coalesced=is_coalesced)


@overrides(torch.sparse_compressed_tensor)
def _compressed(
    trace: Trace,
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Any = None,
    *,
    dtype: Any = None,
    layout: Any = None,
    **options: Any,
) -> Any:
    ends, plain = torch.as_tensor(compressed_indices), torch.as_tensor(plain_indices)
    values = torch.as_tensor(values, dtype=dtype)
    if size is None:
        size = [ends.shape[-1] - 1, _extent(plain)][:: -1 if layout == torch.sparse_csc else 1]
        size = [*ends.shape[:-1], *size, *values.shape[ends.ndim :]]
    _require_unwritten(trace, ends, plain)
    op = aten._sparse_compressed_tensor_unsafe.default
    return call(trace, op, ends, plain, values, [*map(trace.number, size)], dtype=values.dtype, layout=layout)


@overrides(torch.sparse_csr_tensor)
def _by_rows(trace: Trace, crow_indices: Any, col_indices: Any, *args: Any, **options: Any) -> Any:
    return _compressed(trace, crow_indices, col_indices, *args, **options | {"layout": torch.sparse_csr})


@overrides(torch.sparse_csc_tensor)
def _by_columns(trace: Trace, ccol_indices: Any, row_indices: Any, *args: Any, **options: Any) -> Any:
    return _compressed(trace, ccol_indices, row_indices, *args, **options | {"layout": torch.sparse_csc})


def _require_unwritten(trace: Trace, *indices: torch.Tensor) -> None:
    """A sparse tensor shares their memory. The engine follows only that of its values."""
    roots = [trace.variable(x).cell.ancestry()[0] for x in indices]
    before = [root.value for root in roots]

    def check() -> None:
        if any(root.value is not value for root, value in zip(roots, before, strict=True)):
            raise UnsupportedError("its indices are written to later: pass it a clone")

    trace.final_checks.append((trace.stack.origin("a sparse tensor"), check))


def _extent(indices: torch.Tensor) -> Any:
    """The least size that has all these indices, of which there may be none."""
    return torch.cat([indices.flatten() + 1, indices.new_zeros(1)]).max().item()
