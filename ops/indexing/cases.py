from __future__ import annotations

from typing import Any

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, aten
from atenforge.ops.indexing import advanced, backward, elements, masks, samples, slices

_SECOND_OF_PRODUCTS: dict[str, Any] = {
    "reason": "for a second derivative, autograd reads from the values whether a product has two zeros",
    "stage": "convert",
    "variant": "prod",
    "mode": "double_backward",
}
_ROUNDS_EACH_STEP = "PyTorch rounds to half precision after each update, and we round once"


def _accumulating(case: OpCase) -> OpCase:
    return case.judged_in_float64(reason=_ROUNDS_EACH_STEP)


CASES = [
    OpCase("__getitem__", advanced.index, aten.slice_backward.default, aten.select_backward.default),
    OpCase("index.Tensor", advanced.index, samples=samples.reads, op=aten.index.Tensor),
    OpCase("_unsafe_index", advanced.index, samples=samples.integer_reads, op=aten._unsafe_index.Tensor),
    OpCase("_unsafe_masked_index", advanced.masked_index),
    _accumulating(OpCase("_unsafe_masked_index_put_accumulate", advanced.masked_index_add)),
    _accumulating(OpCase("index_put", advanced.index_put)),
    _accumulating(OpCase("index_put.advanced", advanced.index_put, samples=samples.writes, op=aten.index_put.default)),
    *(
        _accumulating(OpCase(name, advanced.index_put, samples=samples.integer_writes, op=getattr(aten, name).default))
        for name in ("_unsafe_index_put", "_index_put_impl_")
    ),
    OpCase("index_select", slices.index_select),
    OpCase("index_copy", slices.index_copy),
    OpCase("index_fill", slices.index_fill),
    _accumulating(OpCase("index_add", slices.index_add)),
    _accumulating(OpCase("index_reduce", slices.index_reduce).xfail(**_SECOND_OF_PRODUCTS)),
    OpCase("slice_scatter", slices.slice_scatter),
    OpCase("slice_scatter.bounds", slices.slice_scatter, samples=samples.slice_writes, op=aten.slice_scatter.default),
    OpCase("select_scatter", slices.select_scatter),
    OpCase("gather", elements.gather),
    OpCase("take_along_dim", elements.take_along_dim),
    _accumulating(OpCase("scatter", elements.scatter)),
    _accumulating(
        OpCase("scatter.value_reduce", elements.scatter, samples=samples.scalar_scatters, op=aten.scatter.value_reduce)
    ),
    _accumulating(OpCase("scatter_add", elements.scatter_add)),
    _accumulating(OpCase("scatter_reduce", elements.scatter).xfail(**_SECOND_OF_PRODUCTS)),
    OpCase(
        "scatter_reduce.nan", elements.scatter, samples=samples.scatters_of_nan, op=torch.scatter_reduce, dtypes=FLOATS
    ),
    OpCase("take", elements.take),
    _accumulating(OpCase("put", elements.put)),
    OpCase("unravel_index", aten.floor_divide.default, aten.remainder.Tensor),
    OpCase("nonzero", masks.nonzero, masks.nonzero_by_dim),
    OpCase("argwhere", masks.nonzero),
    OpCase("where.condition", masks.nonzero_by_dim, opinfo="argwhere", op=torch.where),
    OpCase("nonzero_static", masks.nonzero_static),
    OpCase("masked_select", masks.masked_select),
    OpCase("masked_scatter", masks.masked_scatter, aten.masked_scatter_backward.default),
    OpCase(
        "unfold.overlapping", backward.unfold_backward, samples=samples.windows, op=torch.Tensor.unfold, dtypes=FLOATS
    ).differentiated(),
]
