"""Finds out that a model takes gradients. Until then autograd is off, so that composite ops are lowered whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import OpOverload, schema
from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.plan import Restart
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.tensors import Traced, is_recorded

_TENSOR: Any = torch.Tensor
_NEEDING_AUTOGRAD = {
    torch.autograd.grad,
    torch.autograd.backward,
    internals.MAKE_DUAL,
    *(_TENSOR.backward, _TENSOR.register_hook, _TENSOR.retain_grad, _TENSOR.grad.__get__, _TENSOR.grad.__set__),
}
# A model that has turned gradients on may take none if it finds that a result has no history.
_ASKING = {_TENSOR.requires_grad.__get__, _TENSOR.grad_fn.__get__}
FUNCTIONS = {*_NEEDING_AUTOGRAD, *_ASKING, _TENSOR.requires_grad_, _TENSOR.requires_grad.__set__}


def notice(trace: Trace, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """For a call of one of `FUNCTIONS`, before it is made."""
    if function in _ASKING and not (torch.is_grad_enabled() and type(args[0]) is Traced):
        return
    with trace.paused():
        trace.snapshot.watch_gradients()
    is_needed = function in _NEEDING_AUTOGRAD or function in _ASKING or internals.is_in_transform()
    plan = trace.plan
    known = plan.takes_gradients, plan.records_backward
    plan.takes_gradients |= is_needed
    plan.records_backward |= bool(kwargs.get("create_graph"))
    if known != (plan.takes_gradients, plan.records_backward):
        raise Restart


def notice_in_block(trace: Trace, op: OpOverload, arguments: Any) -> None:
    """For an op in a branch or a loop. Autograd would keep a write in the tensor's history on every path."""
    is_tracked = any(trace.open_blocks) or (trace.plan.takes_gradients and is_recorded(arguments))
    if is_tracked and schema(op).is_mutable and not trace.plan.is_straight:
        trace.plan.is_straight = True
        raise Restart
