"""CPU stand-ins for the two CUDA kernels, on PyTorch's math path, so that their samples have something to match."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from atenforge.ops import aten, opmath


def _math_path(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, bias: torch.Tensor, scale: float | None
) -> tuple[torch.Tensor, torch.Tensor]:
    dtype = query.dtype
    query, key, value, bias = (x.to(opmath(dtype)) for x in (query, key, value, bias))
    key, value = (x.repeat_interleave(query.size(1) // max(x.size(1), 1), 1) for x in (key, value))
    output, _ = aten._scaled_dot_product_attention_math(query, key, value, bias, scale=scale)
    logits = query @ key.mT * (scale or query.size(-1) ** -0.5) + bias
    return output.to(dtype), logits.logsumexp(-1)


def _causal_bias(query: torch.Tensor, key: torch.Tensor, diagonal: int | None) -> torch.Tensor:
    shape = (query.size(2), key.size(2))
    return query.new_zeros(shape) if diagonal is None else query.new_full(shape, -math.inf).triu(diagonal + 1)


def _flash(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    bias = _causal_bias(query, key, key.size(2) - query.size(2) if is_causal else None)
    output, log_sum = _math_path(query, key, value, bias, scale)
    log_sum = log_sum.masked_fill(log_sum == -math.inf, math.inf)
    unused, seed = query.new_empty(0), torch.zeros(2, dtype=torch.uint64)
    return output, log_sum, unused, unused, query.size(2), key.size(2), seed, seed[0], unused


def _efficient(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    bias: torch.Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[torch.Tensor, ...]:
    causal = _causal_bias(query, key, 0 if is_causal else None)
    output, log_sum = _math_path(query, key, value, causal if bias is None else causal + bias, scale)
    padded = functional.pad(log_sum, (0, -query.size(2) % 32), value=math.inf)
    return output, padded if compute_log_sumexp else padded[..., :0], torch.tensor(0), torch.tensor(0)


@functools.cache
def _library() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    library.impl("_scaled_dot_product_flash_attention", _flash, "CPU")
    library.impl("_scaled_dot_product_efficient_attention", _efficient, "CPU")
    return library


def on_cpu(op: Callable[..., Any]) -> Callable[..., Any]:
    """Calls `op`, for its result and its log-sum-exps."""

    def call(*args: Any, **kwargs: Any) -> Any:
        _library()
        return op(*args, **kwargs)[:2]

    return call
