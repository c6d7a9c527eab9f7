"""Lets a caller bind one buffer to both a cache's past and its present, so that a step copies no old keys.

Such a buffer has room for tokens to come, so its shape no longer tells how long the past is. The mask does: it has a
column for each token so far. Wherever the model reads the past's length, the file therefore takes
`min(the buffer's length, the mask's length - the new tokens)`.

That is PyTorch's length, unless the mask is too short for the past. Then a check tells the two cases apart. If the
buffer is shared, the kernel has just written the new keys into the past. If it hasn't, the run fails.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import Dim, Sym, same
from atenforge.ops.core.tensor import Like, Node, Tensor
from atenforge.ops.runtimes.onnxruntime.contrib.caches import Cache
from atenforge.ops.runtimes.recognition.attention import Attention
from atenforge.ops.runtimes.recognition.mask_inputs import inputs_by_key

NEEDS_SHARING = "With contrib_ops, that needs one buffer bound to both the past and the present"
_TOKENS = 2  # The axis.


class Step(NamedTuple):
    """One fused attention with a cache, and the kernel's first two results."""

    attention: Attention
    caches: Sequence[Cache]
    result: Tensor
    keys: Tensor


def allow_shared_buffers(edits: Edits, steps: Sequence[Step]) -> dict[Tensor, Tensor]:
    """For all of the model's caches, or for none. Gives the checked values to use for some of the steps' results."""
    g = edits.g
    caches = [cache for step in steps for cache in step.caches]
    if not caches or not _are_shareable(edits, caches) or (mask := _mask_of_all_tokens(g, steps)) is None:
        return {}
    filled = g.maximum(g.vector([mask.shape[-1] - caches[0].new.shape[_TOKENS]]), 0)
    for cache in caches:
        for node in filter(_reads_length, edits.readers(cache.past)):
            with edits.beside(node):
                edits.replace(node.outputs[0], g.minimum(_room(g, cache.past), filled))
    checked = {}
    for step in {id(step.caches[0].past.shape[_TOKENS]): step for step in steps}.values():
        with edits.beside(step.attention.mixing):
            checked[step.result] = _require_sharing(g, step, mask)
    return checked


def _are_shareable(edits: Edits, caches: Sequence[Cache]) -> bool:
    """Whether nothing but the kernels would meet a buffer's spare rows."""
    g, pasts = edits.g, {cache.past for cache in caches}
    for past, new, present, only_returned in caches:
        if not only_returned or present not in set(g.main.outputs) or edits.is_output(past):
            return False
        if past.node is not None or not _is_input_size(past.shape[_TOKENS]):
            return False
        if not all(node is present.node or _reads_one_size(node) for node in edits.readers(past)):
            return False
        if not same(new.shape[_TOKENS], caches[0].new.shape[_TOKENS]):
            return False
    lengths = {id(past.shape[_TOKENS]) for past in pasts}
    others = (size for x in g.main.inputs for axis, size in enumerate(x.shape) if x not in pasts or axis != _TOKENS)
    tokens = caches[0].new.shape[_TOKENS]
    is_given = isinstance(tokens, int) or _is_input_size(tokens)
    return is_given and len(pasts) == len(caches) and lengths.isdisjoint(map(id, (tokens, *others)))


def _mask_of_all_tokens(g: Builder, steps: Sequence[Step]) -> Tensor | None:
    """The input that has a column for each key, in every one of these attentions."""
    biases = dict.fromkeys(step.attention.bias for step in steps)
    found = [[] if bias is None else inputs_by_key(g, bias) for bias in biases]
    if not all(found) or len({id(mask.shape[-1]) for masks in found for mask in masks}) != 1:
        return None
    mask = found[0][0]
    is_own_size = _is_input_size(mask.shape[-1]) and not same(mask.shape[-1], steps[0].caches[0].new.shape[_TOKENS])
    return mask if is_own_size else None


def _is_input_size(size: Dim) -> bool:
    return isinstance(size, Sym) and size.atom is not None and size.atom.kind == "input"


def _reads_one_size(node: Node) -> bool:
    return node.op == "Shape" and same(node.outputs[0].numel, 1)


def _reads_length(node: Node) -> bool:
    return node.op == "Shape" and node.attributes["start"] == _TOKENS


def _room(g: Builder, buffer: Tensor) -> Tensor:
    """A node of its own, since the builder's is the one that is replaced."""
    return g.append("Shape", [buffer], {"start": _TOKENS, "end": _TOKENS + 1}, [Like(torch.int64, [1])])[0]


def _require_sharing(g: Builder, step: Step, mask: Tensor) -> Tensor:
    """Compares the first new key with what the past holds there. A past without spare rows holds nothing there."""
    past = step.caches[0].past
    start = g.vector([past.shape[_TOKENS]])
    # The length of the kernel's result changes nothing here, but makes the runtime read the past after the kernel.
    end = g.minimum(g.minimum(start + 1, _room(g, past)), _room(g, step.keys))
    row = Like(past.dtype, [*past.shape[:_TOKENS], None, past.shape[3]])
    held, written = (g.op.Slice(x, start, end, [_TOKENS], out=row) for x in (past, step.keys))
    differs = g.sum(abs(held - written)) > 0
    message = f"{mask.name} is shorter than {past.name} and the new tokens together. {NEEDS_SHARING}"
    return g.guard(step.result, ~differs, message)
