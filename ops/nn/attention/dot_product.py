"""softmax(scale * Q K' + bias) V (Vaswani et al. 2017)."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch

from atenforge.ops import Builder, Dim, Like, Scalar, Tensor, aten, known, lowers, same, same_shape
from atenforge.ops.nn.activation.kernels import for_fusion
from atenforge.ops.nn.dropout.masks import dropout
from atenforge.ops.runtimes.onnxruntime.target import is_onnxruntime
from atenforge.ops.runtimes.recognition.heads import unrepeated
from atenforge.ops.runtimes.recognition.reading import RESHAPING, made_by

_MOVING = ("Expand", "Gather", "Slice", "Transpose", *RESHAPING)


class Mask(NamedTuple):
    """What to add to the scores, and a factor of 0 for each query that may attend to nothing.

    Such a query's result is 0 in PyTorch. Finding it from the mask, which a model's layers share, spares a pass over
    the scores in every layer. Its row of the bias is 0, which keeps the softmax finite.
    """

    bias: Tensor | None = None
    live: Tensor | None = None

    def silence(self, rows: Tensor) -> Tensor:
        return rows if self.live is None else rows * self.live


def for_products(g: Builder, x: Tensor) -> Tensor:
    """`x` for attention's chain of nodes. It stays in bfloat16 where the target multiplies in that."""
    return x if "bfloat16-products" in g.target.tuning else for_fusion(x)


def causal_mask(g: Builder, queries: Dim, keys: Dim, diagonal: Dim = 0) -> Tensor:
    """True where a query may attend."""
    return g.arange(keys) <= g.unsqueeze(g.arange(queries) + diagonal, 1)


def prepare_mask(g: Builder, query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool) -> Mask:
    zero = g.tensor(0, query.dtype)
    bias = (
        None if mask is None else g.where(mask, zero, -math.inf) if mask.dtype == torch.bool else mask.to(query.dtype)
    )
    if is_causal:
        earlier = causal_mask(g, query.shape[-2], key.shape[-2])
        bias = g.where(earlier, zero if bias is None else bias, -math.inf)
    if mask is None or bias is None or (mask.dtype == query.dtype and _is_above_minus_infinity(mask)):
        return Mask(bias)
    allowed = mask if mask.dtype == torch.bool and not is_causal else bias != -math.inf
    # A count, as the shape inference of ONNX Runtime's Python tools can follow no other reduction from opset 18 on.
    live = g.sum(allowed.to(torch.float32), -1, keepdim=True) > 0
    if live.constant is not None and live.constant.all():
        return Mask(bias)
    return Mask(g.where(live, bias, 0), live.to(query.dtype))


def _is_above_minus_infinity(x: Tensor, depth: int = 12) -> bool:
    """Whether its elements all come from constants that have no -inf, such as a learned bias and the lowest float."""
    if x.constant is not None:
        return not bool(x.constant.isneginf().any())
    sources = made_by(x, *_MOVING)[:1] or made_by(x, "Where")[1:]
    return depth > 0 and bool(sources) and all(_is_above_minus_infinity(source, depth - 1) for source in sources)


@functools.cache
def _float16_factors(scale: float) -> tuple[float, float]:
    """Two float16 numbers whose product is `scale` to about 20 bits. One alone could bias every score by 2^-11."""
    second = 1 - torch.arange(1024, dtype=torch.float64, device="cpu") / 2048
    first = (scale / second).half().double()
    best = (first * second - scale).abs().argmin()
    return first[best].item(), second[best].item()


def _scaled(x: Tensor, scale: Scalar) -> Tensor:
    if x.dtype != torch.float16 or same(scale, 1):
        factors: Sequence[Scalar] = [scale]
    elif isinstance(scale, float):
        factors = _float16_factors(scale)
    else:
        return (x.to(torch.float32) * scale).to(x.dtype)
    return functools.reduce(operator.mul, (factor for factor in factors if not same(factor, 1)), x)


def by_head(g: Builder, a: Tensor, b: Tensor, grouped: bool, scale: Scalar = 1) -> Tensor:
    """`scale * a @ b`. Heads of `a` that share one of `b` become more rows, so `b` is never repeated."""
    if not grouped or same(a.shape[-3], b.shape[-3]):
        return _scaled(a, scale) @ b
    *batch, heads, rows, depth = a.shape
    shared = b.shape[-3]
    product = _scaled(g.reshape(a, [*batch, shared, heads // g.sizes.max(shared, 1) * rows, depth]), scale) @ b
    return g.reshape(product, [*product.shape[:-3], heads, rows, b.shape[-1]])


def scores(g: Builder, query: Tensor, key: Tensor, mask: Mask, scale: float | None, grouped: bool = False) -> Tensor:
    """Scaling the query keeps float16 from overflowing, and runtimes fold it into the product."""
    factor = g.sizes.max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    product = by_head(g, query, g.transpose(key), grouped, factor)
    return product if mask.bias is None else product + mask.bias


def _fits_kernel(g: Builder, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> bool:
    """ONNX's Attention doesn't broadcast. ONNX Runtime's float16 kernel rounds the scores, which PyTorch doesn't."""
    return (
        g.runs("Attention", query.dtype)
        and not g.target.contrib_ops  # The passes make the runtime's own kernel of the plain nodes.
        and (query.dtype == torch.float32 or (query.dtype == torch.float16 and not is_onnxruntime(g.target)))
        and query.rank == key.rank == value.rank == 4
        and same(query.shape[0], key.shape[0])
        and same_shape(key.shape[:3], value.shape[:3])
        and known(query.shape[3] > 0)
        and not value.is_empty  # The specification has no softmax over no keys.
        and known(query.shape[1] >= key.shape[1])
        and (scale is None or (isinstance(scale, float) and scale > 0))
    )


def _by_kernel(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
) -> Tensor:
    """Runtimes disagree on causal masks that aren't square and on rows that are all masked, so those are made here."""
    queries, keys = query.shape[2], key.shape[2]
    square = is_causal and attn_mask is None and same(queries, keys)
    mask = prepare_mask(g, query, key, attn_mask, is_causal and not square)
    bias = mask.bias
    if bias is not None and attn_mask is not None and attn_mask.is_floating:
        # ONNX Runtime takes the lowest float for -inf, and would zero a row of it. PyTorch attends evenly.
        lowest = torch.tensor(torch.finfo(bias.dtype).min, dtype=bias.dtype, device="cpu")
        bias = g.where(bias == lowest.item(), lowest.nextafter(-lowest).item(), bias)
    biases = [] if bias is None else [g.expand(bias, [*bias.shape[:-2], queries, keys])]
    shape = [*query.shape[:3], value.shape[3]]
    # ONNX Runtime rejects empty inputs.
    (result,) = g.cond(
        g.sizes.min(query.numel, value.numel) > 0 if is_onnxruntime(g.target) else True,
        lambda: [
            g.op.Attention(query, key, value, *biases, is_causal=square, scale=scale, out=Like(query.dtype, shape))
        ],
        lambda: [g.full(shape, 0, query.dtype)],
    )
    return mask.silence(result)


def _shared_heads(g: Builder, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
    """The keys and the values before the model repeated their heads for the queries, if it did."""
    if query.rank < 3:
        return []
    pairs = [(x, unrepeated(g, x)) for x in (key, value)]
    if any(once is x or not same(x.shape[-3], query.shape[-3]) for x, once in pairs):
        return []
    return [once for _, once in pairs]


@lowers(aten.scaled_dot_product_attention.default)
def attention(
    g: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    dtype = query.dtype
    if shared := _shared_heads(g, query, key, value):
        (key, value), enable_gqa = shared, True
    query, key, value = (for_products(g, x) for x in (query, key, value))
    if same(dropout_p, 0) and _fits_kernel(g, query, key, value, scale):
        return _by_kernel(g, query, key, value, attn_mask, is_causal, scale).to(dtype)
    mask = prepare_mask(g, query, key, attn_mask, is_causal)
    weights = g.op.Softmax(scores(g, query, key, mask, scale, enable_gqa), axis=-1)
    return mask.silence(by_head(g, dropout(g, weights, dropout_p, True), value, enable_gqa)).to(dtype)
