"""What a family states about an op that is far slower in ONNX Runtime than in PyTorch."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

# An op has a `Cost` if it takes over this many times PyTorch's time.
SLOW = 30


@dataclasses.dataclass(frozen=True)
class Cost:
    """One entry of a family's `COSTS`, which stand beside its `CASES`. `reports/timing.py` measures them."""

    op: str  # As the support table names it.
    times: int  # ONNX Runtime's time over PyTorch's, each on one thread.
    on: str  # The inputs, in words.
    call: Callable[..., Any]
    inputs: Callable[[], Sequence[torch.Tensor]]
