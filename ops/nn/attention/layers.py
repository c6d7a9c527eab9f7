"""The fast paths of nn.MultiheadAttention and nn.TransformerEncoderLayer, which strict export captures whole."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Tensor, aten, lowers
from atenforge.ops.matmul.matrices import linear
from atenforge.ops.nn.activation.smooth import gelu
from atenforge.ops.nn.attention.dot_product import Mask, for_products, scores
from atenforge.ops.nn.norm.layer import layer_norm

_KEY_PADDING = 1


def _hiding(g: Builder, mask: Tensor | None, mask_type: int | None, dtype: torch.dtype) -> Mask:
    """Here any entry but zero hides a key, and a query that sees no key gets NaN."""
    if mask is None:
        return Mask()
    hidden = g.unsqueeze(mask, 1, 2) if mask_type == _KEY_PADDING and mask.rank == 2 else mask
    return Mask(g.where(hidden, -math.inf, g.tensor(0, dtype)))


@lowers(aten._native_multi_head_attention.default)
def multi_head_attention(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None,
    need_weights: bool,
    average_weights: bool,
    mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    def project(x: Tensor, part: int) -> Tensor:
        weight, bias = (g.narrow(p, 0, part * width, width) for p in (in_weight, in_bias))
        projected = linear(g, for_products(g, x), weight, bias)
        return g.transpose(g.unflatten(projected, -1, [heads, width // heads]), 1, 2)

    q, k, v = project(query, 0), project(key, 1), project(value, 2)
    weights = g.op.Softmax(scores(g, q, k, _hiding(g, mask, mask_type, q.dtype), None), axis=-1)
    output = linear(g, g.flatten(g.transpose(weights @ v, 1, 2), 2), out_weight, out_bias).to(query.dtype)
    if not need_weights:
        return output, None
    return output, (g.mean(weights, 1) if average_weights else weights).to(query.dtype)


@lowers(aten._transformer_encoder_layer_fwd.default)
def encoder_layer(
    g: Builder,
    source: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    scale_1: Tensor,
    shift_1: Tensor,
    scale_2: Tensor,
    shift_2: Tensor,
    weight_1: Tensor,
    bias_1: Tensor,
    weight_2: Tensor,
    bias_2: Tensor,
    mask: Tensor | None,
    mask_type: int | None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        parameters = (in_weight, in_bias, out_weight, out_bias)
        return multi_head_attention(g, x, x, x, width, heads, *parameters, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = linear(g, x, weight_1, bias_1)
        return linear(g, gelu(g, hidden) if use_gelu else g.op.Relu(hidden), weight_2, bias_2)

    x = for_products(g, source)
    for block, *affine in ((attend, scale_1, shift_1), (feed_forward, scale_2, shift_2)):
        scale, shift = (p.to(x.dtype) for p in affine)
        if norm_first:
            x = x + block(layer_norm(g, x, [width], scale, shift, eps))
        else:
            x = layer_norm(g, x + block(x), [width], scale, shift, eps)
    return x.to(source.dtype)
