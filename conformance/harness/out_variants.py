"""The `out` mode: the op writes its results to tensors that it is given."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance.harness.eager import result_of
from atenforge.conformance.spec.samples import Sample


def with_out(function: Callable[..., Any], sample: Sample) -> tuple[Callable[..., Any], Sample]:
    """The new function returns what `out` holds afterwards, so a result that is returned but not written fails."""

    def writing(input: Any, /, *args: Any, out: Any, **kwargs: Any) -> Any:
        function(input, *args, out=out, **kwargs)
        return out

    out = _stale(result_of(function, sample))
    return writing, dataclasses.replace(sample, kwargs=sample.kwargs | {"out": out})


def _stale(result: Any) -> Any:
    if isinstance(result, list | tuple):
        return tuple(map(_stale, result))
    like = torch.as_tensor(result)
    return torch.full(like.shape, 7, dtype=like.dtype)
