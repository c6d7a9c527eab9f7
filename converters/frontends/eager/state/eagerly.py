"""Calls a model as PyTorch does, and leaves it as it was."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from atenforge.converters.frontends import structures
from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.capture import own_random_state
from atenforge.converters.frontends.eager.plan import Plan
from atenforge.converters.frontends.eager.state.snapshot import Snapshot


@contextlib.contextmanager
def preserved(snapshot: Snapshot, tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    """`tensors` are the stored ones that a call may write to."""
    snapshot.watch_gradients()
    saved = [(x, x.detach().clone()) for x in (*tensors, *snapshot.gradients())]
    try:
        yield
    finally:
        snapshot.restore()
        for x, before in saved:
            with torch.inference_mode(x.is_inference()):
                x.data.copy_(before)


def call(model: Callable[..., Any], plan: Plan, snapshot: Snapshot, args: Any, kwargs: Any) -> Any:
    """Its arguments stay as they were, and its result is a copy."""
    with_autograd = plan.takes_gradients
    args, kwargs = structures.map_tensors(
        lambda x: x.detach().clone().requires_grad_(with_autograd and x.requires_grad), (args, kwargs)
    )
    try:
        with torch.set_grad_enabled(with_autograd), own_random_state(), internals.in_onnx_export():
            return structures.map_tensors(lambda x: x.detach().clone(), model(*args, **kwargs))
    finally:
        snapshot.restore(only_arguments=True)
