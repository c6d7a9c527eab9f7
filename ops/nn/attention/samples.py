"""Samples for the masks, groupings and overloads that no OpInfo has."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample


def _heads(make: Make, queries: int = 4, keys: int = 4, values: int = 4, length: int = 3) -> list[torch.Tensor]:
    shapes = ((queries, length), (keys, 5), (values, 5))
    return [make(2, heads, rows, 8, low=-1, high=1) for heads, rows in shapes]


def _masks(make: Make) -> Iterator[torch.Tensor]:
    """Each hides everything from some query."""
    for shape in ((3, 5), (2, 1, 1, 5), (2, 1, 3, 5), (1, 4, 3, 5), (2, 4, 3, 1)):
        allowed = make(*shape, dtype=torch.bool)
        allowed.view(-1, shape[-1])[0] = False
        yield allowed
        yield make(*shape, low=-1, high=1).masked_fill(~allowed, -math.inf)


def attention(make: Make) -> Iterator[Sample]:
    for mask in _masks(make):
        yield sample(*_heads(make), mask)
        yield sample(*_heads(make, keys=2, values=2), mask, enable_gqa=True)
    for length in (1, 3, 7):
        yield sample(*_heads(make, length=length), is_causal=True)
    yield sample(*_heads(make, keys=2, values=1), is_causal=True, enable_gqa=True)
    yield sample(*_heads(make, keys=1, values=1))
    for scale in (None, 1.0, 0.0, -0.5):
        yield sample(*_heads(make), scale=scale)
    query, key, value = _heads(make)
    yield sample(query, key[:1], value[:1, ..., :6])
    yield sample(query[0, 0], key[0, 0], value[0, 0])
    yield sample(query, key[:, :, :0], value[:, :, :0])
