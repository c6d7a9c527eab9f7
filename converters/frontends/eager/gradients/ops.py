"""The ops that only autograd and `torch.func` call, and that say nothing about a model's values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import OpOverload
from atenforge.converters.frontends.eager.calls import dispatch
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.ops import aten

# The ops to trace in the place of some. torch's C++ code chooses a view by strides that `strides_for_torch` makes up,
# and the real ones may not allow it. A zero tensor without memory has no values to compute with.
SUBSTITUTES: dict[OpOverload, OpOverload] = {
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
    aten._efficientzerotensor.default: aten.zeros.default,
}


def _is_same_size(trace: Trace, a: torch.Tensor, b: torch.Tensor) -> bool:
    """Forward mode asks it of a tangent and its primal, and raises if it is false."""
    first, second = trace.shape(a), trace.shape(b)
    fits = functools.reduce(operator.and_, map(operator.eq, first, second), len(first) == len(second))
    return trace.sites.expect(fits) if trace.plan.takes_gradients else bool(fits)


def _zeros_like_a_primal(trace: Trace, tangent: torch.Tensor, x: torch.Tensor, *, self_num_batch_dims: int = 0) -> Any:
    shape = [*trace.shape(tangent)[:self_num_batch_dims], *trace.shape(x)]
    return dispatch(trace, aten.zeros.default, [shape], {"dtype": x.dtype, "device": x.device}, ())


QUERIES: dict[str, Callable[..., Any]] = {
    "aten::is_same_size": _is_same_size,
    "aten::_new_zeros_with_same_feature_meta": _zeros_like_a_primal,
    # If not, forward mode would copy a tangent into memory that is laid out like its primal's.
    "aten::_has_same_storage_numel": lambda trace, a, b: True,
}
