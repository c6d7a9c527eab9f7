"""The gradients of scaled dot-product attention (Dao et al. 2022, appendix B.2)."""

from __future__ import annotations

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, Unpromoted, UnsupportedError, aten, lowers, same
from atenforge.ops.nn.attention.dot_product import by_head, prepare_mask, scores


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward.default, promotion=PROMOTE)
def flash_for_cpu_backward(
    g: Builder,
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    log_sums: Unpromoted,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Unpromoted | None,
    scale: float | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The weights are made again as the forward pass makes them, so a graph that holds both has them once."""
    if not same(dropout_p, 0):
        raise UnsupportedError("this kernel has no dropout")
    mask = prepare_mask(g, query, key, attn_mask, is_causal)
    weights = g.op.Softmax(scores(g, query, key, mask, scale, grouped=True), axis=-1)
    gradient = mask.silence(gradient)
    of_weights = by_head(g, gradient, g.transpose(value), grouped=True)
    of_scores = weights * (of_weights - g.sum(gradient * output, -1, keepdim=True))
    factor = g.sizes.max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    return (
        by_head(g, of_scores, key, grouped=True) * factor,
        _over_queries(g, of_scores, query, key.shape[1]) * factor,
        _over_queries(g, weights, gradient, value.shape[1]),
    )


def _over_queries(g: Builder, a: Tensor, b: Tensor, shared: Dim) -> Tensor:
    """`a.mT @ b`, summed over the heads that share each of `shared` keys' heads."""
    batch, heads, queries, _ = a.shape
    rows = queries if same(heads, shared) else heads // g.sizes.max(shared, 1) * queries
    a, b = (g.reshape(x, [batch, shared, rows, x.shape[-1]]) for x in (a, b))
    return g.transpose(a) @ b
