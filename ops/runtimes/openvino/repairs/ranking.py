"""OpenVINO's TopK leaves equal elements in any order, where ONNX puts the lower index first.

So the whole axis is sorted. Each run of equal values is numbered, and a second TopK sorts the keys
`run * n + index`, which all differ. Where those might not fit in 32 bits, the runs' numbers are sorted digit by digit.
"""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, known, same
from atenforge.ops.core.edits import Edits

_INT32_MAX = 2**31 - 1


def order_ties(edits: Edits) -> None:
    for node in edits.nodes("TopK"):
        x, indices = node.inputs[0], node.outputs[1]
        dim = node.attributes.get("axis", -1)
        assert x is not None
        if not (edits.readers(indices) or edits.is_output(indices)) or known(x.shape[dim] <= 1):
            continue
        with edits.beside(node) as g:
            outs = [Like(x.dtype, x.shape), Like(torch.int64, x.shape)]
            values, rough = g.append("TopK", [x, g.vector([x.shape[dim]])], node.attributes, outs)
            order = g.movedim(_stable(g, g.movedim(values, dim, -1), g.movedim(rough, dim, -1)), -1, dim)
            for old, whole in zip(node.outputs, (values, order), strict=True):
                edits.replace(old, _first(g, whole, dim, node.inputs[1], old))


def _first(g: Builder, whole: Tensor, dim: int, count: Tensor | None, like: Tensor) -> Tensor:
    if same(whole.shape[dim], like.shape[dim]):
        return whole
    first: Tensor = g.op.Slice(whole, [0], count, [dim], out=Like(like.dtype, like.shape))
    return first


def _stable(g: Builder, values: Tensor, indices: Tensor) -> Tensor:
    n = values.shape[-1]
    previous = g.cat([g.slice(values, -1, None, 1), g.slice(values, -1, None, -1)], -1)
    runs = g.cumsum((values != g.reshape(previous, values.shape)).to(torch.int64), -1)
    if known(n <= math.isqrt(_INT32_MAX) - 1):
        return _ascending(g, runs * n + indices)[0] - runs * n
    return _by_digits(g, g.scatter(runs, -1, indices, runs), n)


def _by_digits(g: Builder, keys: Tensor, n: Dim) -> Tensor:
    """The stable order of keys up to `n`, by radix sort from the lowest digit."""
    places = g.expand(g.arange(n), keys.shape)
    base = g.op.Div(g.tensor(2**30), g.tensor(g.sizes.max(n, 1)))

    def by_next_digit(_: Dim, order: Tensor, rest: Tensor) -> list[Tensor]:
        higher = g.op.Div(rest, base)
        moves = _ascending(g, (rest - higher * base) * n + places)[1]
        return [g.gather(order, -1, moves), g.gather(higher, -1, moves)]

    return g.loop(by_next_digit, [places, keys], while_=lambda _, rest: g.any(rest > 0))[0]


def _ascending(g: Builder, keys: Tensor) -> list[Tensor]:
    return list(g.op.TopK(keys, [keys.shape[-1]], axis=-1, largest=0, out=[Like(torch.int64, keys.shape)] * 2))
