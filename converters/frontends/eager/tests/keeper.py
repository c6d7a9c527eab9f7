"""A module that is made of a function and some attributes, for tests of state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


class Keeper(torch.nn.Module):
    def __init__(self, step: Callable[..., Any], **attributes: Any) -> None:
        super().__init__()
        self.step = step
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x: torch.Tensor) -> Any:
        return self.step(self, x)
