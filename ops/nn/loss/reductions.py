"""The last steps that losses share: weighting, and the `reduction` argument."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Tensor, UnsupportedError

NONE, MEAN, SUM = range(3)


def reduced(g: Builder, losses: Tensor, reduction: int) -> Tensor:
    if reduction not in (NONE, MEAN, SUM):
        raise UnsupportedError(f"reduction={reduction} is not 0 (none), 1 (mean) or 2 (sum)")
    return losses if reduction == NONE else g.mean(losses) if reduction == MEAN else g.sum(losses)


def weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else losses * weight.to(losses.dtype)


def as_float(x: Tensor) -> Tensor:
    """What PyTorch makes of `x` when it meets a Python float."""
    return x.to(torch.get_default_dtype()) if x.is_integral else x
