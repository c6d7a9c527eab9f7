"""State that autograd has recorded. In eager, a gradient that reaches it goes on through the calls before."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.converters.frontends.eager.trace import Trace


class _FromAnEarlierCall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, trace: Trace, name: str, x: torch.Tensor, *leaves: torch.Tensor) -> torch.Tensor:
        ctx.trace, ctx.state_name = trace, name
        ctx.mark_dirty(x)
        return x

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        ctx.trace.refuse(ctx.state_name, "a gradient goes through it into an earlier call: detach it when it is stored")


def give_history(trace: Trace, name: str, x: torch.Tensor) -> None:
    """Makes `x` depend on every tensor of the model's that has a gradient, by a step that refuses the model."""
    _FromAnEarlierCall.apply(trace, name, x, torch.zeros((), requires_grad=True), *trace.snapshot.trainable())
