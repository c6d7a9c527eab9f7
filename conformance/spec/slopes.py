"""For the ops whose gradient jumps where their result only bends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


def with_slopes(op: Callable[..., torch.Tensor]) -> Callable[..., tuple[torch.Tensor, torch.Tensor]]:
    """The op's result, and the gradient of its sum by the first argument.

    So the gradient is checked for every sample and dtype, where the backward modes take a few.
    """

    def call(x: torch.Tensor, /, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.inference_mode(False), torch.enable_grad():
            variable = x.detach().requires_grad_()
            (slopes,) = torch.autograd.grad(op(variable, *args, **kwargs).sum(), variable)
        # Under autograd some ops are taken apart, so the op's own lowering needs a call of its own.
        return op(x, *args, **kwargs), slopes

    return call
