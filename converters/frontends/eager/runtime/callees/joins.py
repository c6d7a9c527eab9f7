"""torch's functions that join a list of tensors, for a list whose length only the run can tell."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.eager.overrides import pieces
from atenforge.converters.frontends.eager.runtime.callees.table import Replacement, replaces
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList, is_open_list
from atenforge.converters.frontends.eager.values.scalars import compute


def _for_open_lists(*functions: Any) -> Callable[[Replacement], None]:
    def register(join: Replacement) -> None:
        for function in functions:
            replaces(function)(functools.partial(_call, function, join))

    return register


def _call(function: Callable[..., Any], join: Replacement, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if not (args and is_open_list(args[0])):
        return function(*args, **kwargs)
    if kwargs.pop("out", None) is not None:
        trace.refuse(
            f"torch.{function.__name__}", "a list whose length only the run can tell can't be joined into `out`"
        )
    return join(trace, *args, **kwargs)


@_for_open_lists(torch.cat, torch.concat, torch.concatenate)
def _cat(trace: Trace, tensors: TracedList, *args: Any, **kwargs: Any) -> torch.Tensor:
    return pieces.join(trace, torch.cat, tensors, *args, **kwargs)


@_for_open_lists(torch.stack)
def _stack(trace: Trace, tensors: TracedList, *args: Any, **kwargs: Any) -> torch.Tensor:
    return pieces.join(trace, torch.stack, tensors, *args, **kwargs)


@_for_open_lists(torch.vstack, torch.row_stack)
def _vstack(trace: Trace, tensors: TracedList) -> torch.Tensor:
    rank = len(tensors.packed().shape)
    joined = pieces.join(trace, torch.cat if rank > 1 else torch.stack, tensors)
    return joined if rank else joined[:, None]


@_for_open_lists(torch.hstack)
def _hstack(trace: Trace, tensors: TracedList) -> torch.Tensor:
    rank = len(tensors.packed().shape)
    return pieces.join(trace, torch.cat if rank else torch.stack, tensors, 1 if rank > 1 else 0)


@_for_open_lists(torch.nn.utils.rnn.pad_sequence)
def _pad_sequence(
    trace: Trace,
    sequences: TracedList,
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> torch.Tensor:
    rows = pieces.join(trace, torch.cat, sequences)
    lengths = trace.outward(Variable(sequences.packed().table))[:, 1]
    longest = compute(max, lengths.max().item(), 0)
    is_filled = torch.arange(longest, device=rows.device) < lengths[:, None]
    padded = rows.new_full((lengths.shape[0], longest, *rows.shape[1:]), padding_value)
    padded[is_filled if padding_side == "right" else is_filled.flip(1)] = rows
    return padded if batch_first else padded.transpose(0, 1).contiguous()
