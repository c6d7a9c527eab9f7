"""`x[index]` and `x[index] = value`, by the rules of ATen's TensorIndexing.h, whose own code compares sizes.

Integers, slices and None make a view, from left to right. Tensors are then applied to that view all at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from atenforge.converters.frontends.eager.calls import call
from atenforge.converters.frontends.eager.overrides.table import method
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import is_open_list
from atenforge.converters.frontends.eager.values.scalars import as_scalar
from atenforge.ops import aten, known

_MASKS = (torch.bool, torch.uint8)


@method("__getitem__")
def _get(trace: Trace, x: torch.Tensor, index: Any) -> Any:
    if (entries := _entries(index)) is None:
        return NotImplemented
    view, tensors = _basic_view(trace, x, entries)
    if tensors:
        return call(trace, aten.index.Tensor, view, tensors)
    return call(trace, aten.alias.default, x) if view is x else view


@method("__setitem__")
def _set(trace: Trace, x: torch.Tensor, index: Any, value: Any) -> Any:
    value = as_scalar(value)
    if (entries := _entries(index)) is None or not isinstance(value, torch.Tensor | int | float | complex):
        return NotImplemented
    view, tensors = _basic_view(trace, x, entries)
    if not isinstance(value, torch.Tensor):
        value = call(trace, aten.scalar_tensor.default, value, dtype=x.dtype, device=x.device)
    # Leading axes of one element don't count.
    if tensors:
        while value.ndim and known(value.shape[0] == 1):
            value = value[0]
        call(trace, aten.index_put_.default, view, tensors, value)
    else:
        while value.ndim > view.ndim and trace.sites.expect(value.shape[0] == 1):
            value = value[0]
        call(trace, aten.copy_.default, view, value)
    return None


def _entries(index: Any) -> list[Any] | None:
    """None for the forms that are left to torch: bools, and a list that it may take for a tuple."""
    if isinstance(index, list) and not is_open_list(index) and not all(isinstance(x, int | np.integer) for x in index):
        return None
    entries = []
    for entry in index if isinstance(index, tuple) else [index]:
        entry = as_scalar(entry)
        if isinstance(entry, list | tuple | range | np.ndarray):
            entry = torch.as_tensor(entry)
            entry = entry.long() if entry.is_floating_point() and entry.shape == (0,) else entry
        if isinstance(entry, torch.Tensor) and entry.ndim == 0:
            if entry.dtype in _MASKS or entry.is_floating_point():
                return None
            entry = entry.item()
        if isinstance(entry, bool) or not (
            entry is None or entry is ... or isinstance(entry, int | slice | torch.Tensor)
        ):
            return None
        entries.append(entry)
    return entries


def _axes_taken(entry: Any) -> int:
    if isinstance(entry, torch.Tensor) and entry.dtype in _MASKS:
        return entry.ndim
    return 0 if entry is None or entry is ... else 1


def _basic_view(trace: Trace, x: torch.Tensor, entries: list[Any]) -> tuple[torch.Tensor, list[torch.Tensor | None]]:
    """Also gives the tensors to index the view with, with None for each axis before the last that has none."""
    spare = x.ndim - sum(map(_axes_taken, entries))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {x.ndim}")
    dim, indices = 0, list[torch.Tensor | None]()
    for entry in entries:
        if isinstance(entry, torch.Tensor):
            indices.append(entry)
            dim += _axes_taken(entry)
        elif isinstance(entry, int):
            x = call(trace, aten.select.int, x, dim, entry)
        else:
            if entry is None:
                x = call(trace, aten.unsqueeze.default, x, dim)
            elif entry is not ... and any(bound is not None for bound in (entry.start, entry.stop, entry.step)):
                start, stop, step = map(trace.number, (entry.start, entry.stop, entry.step))
                x = call(trace, aten.slice.Tensor, x, dim, start, stop, 1 if step is None else step)
            passed = spare if entry is ... else 1
            indices += [None] * passed
            dim += passed
    while indices and indices[-1] is None:
        indices.pop()
    return x, indices
