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
# They leave something on a tensor.
_MARKING = {torch.autograd.backward, _TENSOR.backward, _TENSOR.register_hook, _TENSOR.retain_grad, _TENSOR.grad.__set__}
_NEEDING_AUTOGRAD = {*_MARKING, torch.autograd.grad, internals.MAKE_DUAL, _TENSOR.grad.__get__}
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
    if function in _MARKING and trace.memory.is_branching:
        _keep_to_one_path(trace)


def notice_in_branch(trace: Trace, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """For an op in a branch, a loop or a fork. Autograd would keep a write in the tensor's history on every path."""
    is_tracked = any(trace.open_blocks) or (trace.plan.takes_gradients and is_recorded(args, kwargs))
    if is_tracked and schema(op).is_mutable and (trace.open_blocks or _is_older_than_the_fork(trace, args[0])):
        _keep_to_one_path(trace)


def _is_older_than_the_fork(trace: Trace, value: Any) -> bool:
    return isinstance(value, torch.Tensor) and trace.memory.existed_before_branching(
        trace.used(value).cell.ancestry()[0]
    )


def _keep_to_one_path(trace: Trace) -> None:
    """Starts again without the branches and loops, or the forks, if a join would have to undo what autograd keeps."""
    plan = trace.plan
    if trace.open_blocks and not plan.is_straight:
        plan.is_straight = True
    elif any(condition is not None for condition in plan.forks.values()):
        plan.forks = dict.fromkeys(plan.forks)
    else:
        return
    raise Restart
