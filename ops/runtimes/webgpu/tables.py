"""Where the modules of this folder register what they do to a node as it is built."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.core.provenance import computes_on_data
from atenforge.ops.core.rewrites import Function, Rewrites

REPAIRS = Rewrites(takes_outs=True)
# Those that the provider computes in.
DEVICE_FLOATS = (torch.float16, torch.float32)


def repairs(ops: str, dtypes: Collection[torch.dtype] = DEVICE_FLOATS) -> Callable[[Function], Function]:
    """Registers `function(g, op, outs, *inputs, **attributes)` for each op that `ops` names. It may return None.

    It is not called for constants or sizes, which the CPU computes.
    """

    def register(function: Function) -> Function:
        for op in ops.split():
            REPAIRS.add(op, dtypes)(functools.partial(_on_data, function, op))
        return function

    return register


def _on_data(
    function: Callable[..., Any], op: str, g: Builder, outs: Sequence[Like], *inputs: Tensor | None, **attributes: Any
) -> Any:
    return function(g, op, outs, *inputs, **attributes) if computes_on_data(op, inputs) else None
