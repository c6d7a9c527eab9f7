"""The fused kernels that PyTorch picks between, as decomposed graphs name them."""

from __future__ import annotations

import math
from typing import Any

import torch

from atenforge.ops import PROMOTE, Builder, Tensor, Unpromoted, UnsupportedError, aten, lowers, opmath, same
from atenforge.ops.nn.attention.dot_product import attention, by_head, causal_mask, prepare_mask, scores
from atenforge.ops.nn.dropout.masks import dropout

# The memory-efficient kernel pads its log-sum-exps to a multiple of this.
_ALIGNMENT = 32


def _attend(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    *,
    if_silent: float = 0,
) -> tuple[Tensor, Tensor]:
    """The result, and the log of each softmax's denominator: `if_silent` for a query that attends to nothing."""
    output = attention(g, query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=True)
    query, key = query.to(opmath(query.dtype)), key.to(opmath(key.dtype))
    mask = prepare_mask(g, query, key, attn_mask, is_causal)
    logits = scores(g, query, key, mask, scale, grouped=True)
    largest = g.reduce("ReduceMax", logits, -1, keepdim=True)
    log_sum = g.log(g.sum(g.exp(logits - largest), -1, keepdim=True)) + largest
    return output, g.squeeze(log_sum if mask.live is None else g.where(mask.live, log_sum, if_silent), -1)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu.default)
def flash_for_cpu(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    return _attend(g, query, key, value, attn_mask, dropout_p, is_causal, scale)


@lowers(aten._scaled_dot_product_flash_attention.default)
def flash(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float,
    is_causal: bool,
    return_debug_mask: bool,
    *,
    scale: float | None,
) -> tuple[Any, ...]:
    """Unlike the other kernels, this one aligns the last query with the last key. Its random state is given as 0."""
    if return_debug_mask:
        raise UnsupportedError("return_debug_mask=True gives memory in a CUDA kernel's own layout")
    queries, keys = query.shape[-2], key.shape[-2]
    mask = causal_mask(g, queries, keys, keys - queries) if is_causal and not same(queries, keys) else None
    results = _attend(g, query, key, value, mask, dropout_p, is_causal and mask is None, scale, if_silent=math.inf)
    random_state = g.tensor([0, 0], torch.uint64), g.tensor(0, torch.uint64)
    return *results, None, None, queries, keys, *random_state, g.tensor([], query.dtype)


@lowers(aten._scaled_dot_product_efficient_attention.default)
def efficient(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float,
    is_causal: bool,
    *,
    scale: float | None,
) -> tuple[Tensor, ...]:
    """Its random state is given as 0."""
    output, log_sum = _attend(g, query, key, value, bias, dropout_p, is_causal, scale)
    if compute_log_sumexp:
        log_sum = g.pad(log_sum, {-1: (0, -query.shape[-2] % _ALIGNMENT)}, math.inf)
    else:
        log_sum = g.full([*query.shape[:2], 0], 0, log_sum.dtype)
    return output, log_sum, g.tensor(0), g.tensor(0)


@lowers(aten._scaled_dot_product_attention_math.default, promotion=PROMOTE)
def math_path(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Unpromoted | None,
    dropout_p: float,
    is_causal: bool,
    dropout_mask: Unpromoted | None,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> tuple[Tensor, Tensor]:
    """The result and the weights. This op adds its mask to the scores even if that is of bools."""
    if dropout_mask is not None:
        raise UnsupportedError("dropout_mask is for PyTorch's own tests: leave it out")
    mask = prepare_mask(g, query, key, None if attn_mask is None else attn_mask.to(query.dtype), is_causal)
    weights = mask.silence(g.op.Softmax(scores(g, query, key, mask, scale, enable_gqa), axis=-1))
    weights = dropout(g, weights, dropout_p, True)
    return by_head(g, weights, value, enable_gqa), weights
