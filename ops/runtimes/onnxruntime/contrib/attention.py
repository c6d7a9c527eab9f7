"""Writes attention as GroupQueryAttention, which also appends to the cache of keys and values.

The mask always goes to the kernel as a bias, unless it is proved to be nothing more than causal with a window. So
padding needs no proof. The kernel is told that a mask is causal, or has a window, only where that is proved.

The kernel lets a batch add several tokens to a past only if the mask is causal, and only in recent versions. Otherwise
an If gives those runs to standard nodes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import Dim, Sym, bounds, same, same_shape
from atenforge.ops.core.tensor import Like, Node, Tensor
from atenforge.ops.runtimes.onnxruntime.contrib.caches import Cache, cache_of
from atenforge.ops.runtimes.onnxruntime.contrib.plain_attention import attend_plainly
from atenforge.ops.runtimes.onnxruntime.contrib.projections import one_projection
from atenforge.ops.runtimes.onnxruntime.contrib.rotary import unturned
from atenforge.ops.runtimes.onnxruntime.contrib.shared_buffers import Step, allow_shared_buffers
from atenforge.ops.runtimes.recognition.attention import Attention, attentions
from atenforge.ops.runtimes.recognition.heads import by_head, by_token
from atenforge.ops.runtimes.recognition.masks import EVERYTHING, Band, Masks

_OLDEST_TESTED = (1, 26)
# From here on it has `causal=0`, and `query_seqlens`, with which a batch may add several tokens to its past.
_GENERAL_SINCE = (1, 32)
_HEAD_ALIGNMENT = 8
_LONGEST_WINDOW = 2**31 - 1
_NOT_EMPTY = "With contrib_ops, attention with a cache needs at least one sequence and one new token"


class _Operands(NamedTuple):
    """Each is [batch, heads, new tokens, width]."""

    query: Tensor
    key: Tensor
    value: Tensor
    caches: Sequence[Cache]  # Of the keys and of the values, or none.

    @property
    def total(self) -> Dim:
        return self.query.shape[2] + (self.caches[0].past.shape[2] if self.caches else 0)

    @property
    def is_batch_of_chunks(self) -> bool:
        """Whether several sequences may each add several tokens to a past."""
        return bool(self.caches) and all(bounds(self.query.shape[axis])[1] > 1 for axis in (0, 2))


def fuse_attention(edits: Edits) -> None:
    if edits.g.target.predates(_OLDEST_TESTED):
        return
    results: list[tuple[Attention, Tensor]] = []
    steps = []
    for attention in attentions(edits):
        with edits.beside(attention.mixing) as g:
            operands = _operands(edits, attention)
            if operands is None or not _fits_kernel(attention, operands):
                continue
            band = _band(g, attention, operands)
            if band.high > 0 and g.target.predates(_GENERAL_SINCE):
                continue
            outputs = _fuse(edits, attention, operands, band)
        results.append((attention, outputs[0]))
        if operands.caches:
            steps.append(Step(attention, operands.caches, *outputs[:2]))
    checked = allow_shared_buffers(edits, steps)
    for attention, result in results:
        with edits.beside(attention.mixing):
            _replace_result(edits, attention, checked.get(result, result))


def _operands(edits: Edits, attention: Attention) -> _Operands | None:
    query, key, value = attention.scores.query, attention.scores.key, attention.value
    keys, values = cache_of(edits, attention, key), cache_of(edits, attention, value)
    if keys and values and keys.present is not values.present:
        return _Operands(query, keys.new, values.new, [keys, values])
    return _Operands(query, key, value, []) if same(key.shape[2], query.shape[2]) else None


def _fits_kernel(attention: Attention, operands: _Operands) -> bool:
    query, key, value, _ = operands
    (batch, heads, tokens, width), groups = query.shape, key.shape[1]
    if not (isinstance(heads, int) and isinstance(groups, int) and isinstance(width, int)):
        return False
    if query.dtype != torch.float32 or query.is_empty or key.is_empty or heads % groups or width % _HEAD_ALIGNMENT:
        return False
    if not all(same_shape(x.shape, [batch, groups, tokens, width]) for x in (key, value)):
        return False
    # Dynamic sizes of other names have to be equal in the run, and the kernel checks that they are.
    sizes = zip(attention.result.shape, query.shape, strict=True)
    agrees = all(same(a, b) or (isinstance(a, Sym) and isinstance(b, Sym)) for a, b in sizes)
    return agrees and 0 < attention.scores.scale < math.inf


def _band(g: Builder, attention: Attention, operands: _Operands) -> Band:
    batch, _, tokens, _ = operands.query.shape
    band = EVERYTHING if attention.mask is None else Masks(g, batch, tokens, operands.total).of_bias(attention.mask)
    return band & Band(high=0, exact=True) if same(tokens, 1) else band


def _takes_every_run(g: Builder, operands: _Operands, band: Band) -> bool:
    return not operands.is_batch_of_chunks or (band.high <= 0 and not g.target.predates(_GENERAL_SINCE))


def _fuse(edits: Edits, attention: Attention, operands: _Operands, band: Band) -> Sequence[Tensor]:
    g, (batch, heads, tokens, width) = edits.g, operands.query.shape
    shape = [batch, tokens, heads * width]
    packed = [by_token(g, edits.current(x)) for x in (operands.query, operands.key, operands.value)]
    attributes, tables = _attributes(attention, operands, band), None
    takes_every_run = _takes_every_run(g, operands, band)
    if takes_every_run and (rotation := unturned(g, packed[0], packed[1], int(width), operands.total)):
        packed[0], packed[1], tables = rotation
        attributes["do_rotary"] = 1
    inputs: list[Tensor | None] = [*packed, *_further_inputs(g, attention, operands, band, tables)]
    if takes_every_run and (joined := one_projection(edits, packed)) is not None:
        inputs[:3] = joined, None, None

    def kernel() -> Sequence[Tensor]:
        presents = [cache.present for cache in operands.caches] or [operands.key, operands.value]
        outs = [Like(torch.float32, shape), *(Like(x.dtype, x.shape) for x in presents)]
        return g.append("com.microsoft::GroupQueryAttention", inputs, attributes, outs)

    if not operands.caches:
        return g.cond(batch * tokens > 0, lambda: kernel()[:1], lambda: [g.full(shape, 0, torch.float32)])
    pasts = [cache.past for cache in operands.caches]
    fits = takes_every_run or (batch - 1) * (tokens - 1) * pasts[0].shape[2] == 0
    outputs = g.cond(fits, kernel, lambda: attend_plainly(g, attention, packed, pasts))
    for cache, present in zip(operands.caches, outputs[1:], strict=True):
        edits.replace(cache.present, present)
    return outputs


def _attributes(attention: Attention, operands: _Operands, band: Band) -> dict[str, Any]:
    attributes: dict[str, Any] = {
        "num_heads": operands.query.shape[1],
        "kv_num_heads": operands.key.shape[1],
        "scale": float(attention.scores.scale),
    }
    if attention.scores.cap:
        attributes["softcap"] = float(attention.scores.cap)
    if (own := _kernel_band(band)) == EVERYTHING:
        attributes["causal"] = 0
    elif own.low > -math.inf:
        attributes["local_window_size"] = 1 - int(own.low)
    return attributes


def _kernel_band(band: Band) -> Band:
    """The narrowest band round this one that the kernel can apply by itself."""
    if band.high > 0:
        return EVERYTHING
    return Band(band.low if -_LONGEST_WINDOW < band.low <= 0 else -math.inf, 0, exact=True)


def _further_inputs(
    g: Builder, attention: Attention, operands: _Operands, band: Band, rotary_tables: Sequence[Tensor] | None
) -> list[Tensor | None]:
    """Those after the query, the key and the value, in the kernel's order."""
    batch, _, tokens, _ = operands.query.shape
    total = g.tensor(operands.total, torch.int32)
    if operands.caches:
        total = _unless_empty(g, total, batch * tokens)
    inputs: list[Tensor | None] = [cache.past for cache in operands.caches]
    inputs = [*(inputs or [None, None]), g.full([batch], operands.total - 1, torch.int32), total]
    bias = None
    if attention.bias is not None and band != _kernel_band(band):
        bias = _whole_bias(g, attention.bias, tokens, operands.total)
    counts = None
    if operands.is_batch_of_chunks and _takes_every_run(g, operands, band):
        counts = g.full([batch], tokens, torch.int32)
    # Left out: five inputs for sinks, quantization and norms.
    inputs += [None] * 3 if rotary_tables is None else rotary_tables
    inputs += [bias, *[None] * 5, counts]
    while inputs[-1] is None:  # An older schema has fewer.
        inputs.pop()
    return inputs


def _unless_empty(g: Builder, x: Tensor, count: Dim) -> Tensor:
    """The kernel ends the process on an empty batch. An If in every layer would slow each step."""
    key = (_NOT_EMPTY, id(x), id(count))
    if (guarded := g.graph.recall(key)) is None:
        guarded = g.graph.memo[key] = g.guard(x, count > 0, _NOT_EMPTY)
    return guarded


def _whole_bias(g: Builder, bias: Tensor, tokens: Dim, total: Dim) -> Tensor:
    """The kernel broadcasts only over the batch and the heads."""
    return g.expand(bias, [*(1, 1, 1, 1, *bias.shape)[-4:-2], tokens, total])


def _replace_result(edits: Edits, attention: Attention, fused: Tensor) -> None:
    """The model's own way back to the kernel's layout is replaced too, so that neither move is left."""
    g, heads = edits.g, int(attention.result.shape[1])
    if attention.live is not None:
        live = g.expand(attention.live, (1, 1, 1, 1, *attention.live.shape)[-4:])
        if same(live.shape[1], 1):
            fused = fused * g.squeeze(live, 1)
        else:
            fused = g.flatten(g.unflatten(fused, 2, [heads, -1]) * g.transpose(live, 1, 2), 2)
    edits.replace(attention.result, by_head(g, fused, heads))
    for moved in (node.outputs[0] for node in edits.readers(attention.result) if _swaps_heads_and_tokens(node)):
        edits.replace(moved, g.unflatten(fused, 2, [heads, -1]))
        for joined in (node.outputs[0] for node in edits.readers(moved) if node.op == "Reshape"):
            if same_shape(joined.shape, [*moved.shape[:2], fused.shape[2]]):
                edits.replace(joined, fused)


def _swaps_heads_and_tokens(node: Node) -> bool:
    return node.op == "Transpose" and node.attributes["perm"] == [0, 2, 1, 3]
