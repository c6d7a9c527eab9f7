"""Asks PyTorch for the types of a call's results, where a lowering has only the types of its arguments."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import pytree
from atenforge.ops import Number, Sym, Tensor, UnsupportedError

_DYNAMIC_SIZE = 2


def run_without_values(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """On meta tensors, or on zeros for a function that has no kernel for those."""

    def example(x: Any, device: str) -> Any:
        if isinstance(x, Tensor):
            shape = [size if isinstance(size, int) else _DYNAMIC_SIZE for size in x.shape]
            return torch.zeros(shape, dtype=x.dtype, device=device)
        if isinstance(x, Number):
            return torch.ones((), dtype=x.value.dtype).item()
        return _DYNAMIC_SIZE if isinstance(x, Sym) else x

    for device in ("meta", "cpu"):
        with contextlib.suppress(Exception):
            positional, keywords = pytree.tree_map(lambda x, device=device: example(x, device), (args, kwargs))
            return function(*positional, **keywords)
    raise UnsupportedError("the types of its results are not known: call `setType` on them, or register a fake kernel")
