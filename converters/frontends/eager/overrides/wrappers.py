"""Subclasses that wrap traced tensors, as torch's jagged tensors do. Each turns its ops into ops on what it holds.

Its constructor copies the memory layout of what it wraps. Asked by a model's own code, that would fix the sizes.
"""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch.nn import functional

from atenforge.converters.engine.torch_internals import TORCH_FOLDER
from atenforge.converters.frontends.eager.frames import is_ours
from atenforge.converters.frontends.eager.overrides import layout, reading  # noqa: F401  Theirs are wrapped here.
from atenforge.converters.frontends.eager.overrides.table import ON_SUBCLASSES, TABLE, method
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.ops import aten

_OTHERWISE = {name: TABLE[getattr(torch.Tensor, name)] for name in ("storage_offset", "stride", "untyped_storage")}


def _is_wrapping(folder: str = "") -> bool:
    """Whether the caller is the constructor of a tensor subclass, from a file in this folder."""
    caller = sys._getframe()
    while caller.f_back and is_ours(caller.f_code.co_filename):
        caller = caller.f_back
    code = caller.f_code
    if code.co_name != "__new__" or not code.co_argcount or not code.co_filename.startswith(folder):
        return False
    kind = caller.f_locals.get(code.co_varnames[0])
    return isinstance(kind, type) and issubclass(kind, torch.Tensor)


@method("storage_offset")
def _storage_offset(trace: Trace, x: torch.Tensor) -> Any:
    """A wrapper has no memory for it to point into."""
    return 0 if _is_wrapping() else _OTHERWISE["storage_offset"](trace, x)


@method("untyped_storage", in_transforms=True)
def _storage(trace: Trace, x: torch.Tensor) -> Any:
    """A jagged tensor asks how large the memory of its rows is, and never reads it."""
    return (
        torch.UntypedStorage(0) if _is_wrapping(f"{TORCH_FOLDER}nested/") else _OTHERWISE["untyped_storage"](trace, x)
    )


@method("stride")
def _stride(trace: Trace, x: torch.Tensor, dim: int | None = None) -> Any:
    """Tensors that are no view have the plain order, even where an axis of the example is too short to tell.

    So have those without values, such as the stand-in that torch makes for its first jagged tensor.
    """
    cell = trace.variable(x).cell if _is_wrapping() else None
    if cell is not None and (cell.actual is None or (cell.parent is None and cell.example is None)):
        return tuple(layout.strides_for_torch(trace, x))
    return _OTHERWISE["stride"](trace, x, dim)


def _attention(
    trace: Trace,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    """On padded batches. torch would split the rows into a list, whose length the file can't vary."""
    if not query.is_nested or attn_mask is not None or any(x.lengths() is not None for x in (query, key, value)):
        return NotImplemented
    queries, keys, values = map(_padded, (query, key, value))
    positions = torch.arange(keys.shape[2], device=keys.device)
    is_seen = positions < key.offsets().diff()[:, None, None, None]
    if is_causal:
        is_seen = is_seen & (positions <= torch.arange(queries.shape[2], device=keys.device)[:, None])
    result = functional.scaled_dot_product_attention(queries, keys, values, is_seen, dropout_p, **options)
    count = query.transpose(1, 2).values().shape[0]
    rows = aten._padded_dense_to_jagged_forward(result.transpose(1, 2).flatten(2), [query.offsets()], count)
    heads = rows.unflatten(1, (result.shape[1], result.shape[3]))
    return torch.nested.nested_tensor_from_jagged(heads, query.offsets()).transpose(1, 2)


ON_SUBCLASSES[functional.scaled_dot_product_attention] = _attention


def _padded(x: Any) -> torch.Tensor:
    """[batch, heads, longest, features]."""
    rows, longest = x.transpose(1, 2).values(), x.offsets().diff().max().item()
    padded: torch.Tensor = aten._jagged_to_padded_dense_forward(rows.flatten(1), [x.offsets()], [longest])
    return padded.unflatten(2, rows.shape[1:]).transpose(1, 2)
