"""Samples for the masks, groupings and overloads that no OpInfo has."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator

import torch
from torch.nn import functional

from atenforge.conformance import Make, Results, Sample, sample
from atenforge.ops.nn.dropout.samples import assert_dropped, zeroing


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
    # Language models mask with the lowest float, and a row of nothing else is not silenced.
    lowest = torch.finfo(make.dtype).min
    query, key, value = _heads(make)
    yield sample(query * 0, key, value, torch.full((3, 5), lowest, dtype=make.dtype).triu())
    for length in (1, 3, 7):
        yield sample(*_heads(make, length=length), is_causal=True)
    yield sample(*_heads(make, keys=2, values=1), is_causal=True, enable_gqa=True)
    yield sample(*_heads(make, keys=1, values=1))
    for scale in (None, 1.0, 0.0, -0.5):
        yield sample(*_heads(make), scale=scale)
    yield sample(query, key[:1], value[:1, ..., :6])
    yield sample(query[0, 0], key[0, 0], value[0, 0])
    yield sample(query, key[:, :, :0], value[:, :, :0])


def math_path(make: Make) -> Iterator[Sample]:
    yield sample(*_heads(make), make(3, 5, low=-1, high=1), scale=0.5)
    yield sample(*_heads(make, keys=2, values=2), is_causal=True, enable_gqa=True)
    for mask in itertools.islice(_masks(make), 2):
        yield sample(*_heads(make), mask)


def flash_for_cpu(make: Make) -> Iterator[Sample]:
    for mask, is_causal in itertools.product((None, *_masks(make)), (False, True)):
        if mask is None or mask.dtype != torch.bool:
            yield sample(*_heads(make), 0.0, is_causal, attn_mask=mask)
    yield sample(*_heads(make), scale=0.25)


def flash(make: Make) -> Iterator[Sample]:
    for length, is_causal in itertools.product((3, 5, 7), (False, True)):
        yield sample(*_heads(make, length=length), 0.0, is_causal)
    yield sample(*_heads(make, keys=2, values=2), scale=0.25)


def efficient(make: Make) -> Iterator[Sample]:
    for bias, compute_log_sumexp, is_causal in itertools.product(
        (None, make(2, 4, 3, 5)), (False, True), (False, True)
    ):
        yield sample(*_heads(make), bias, compute_log_sumexp, 0.0, is_causal)
    yield sample(*_heads(make, length=32), None, True, scale=0.25)


def _layer_masks(make: Make) -> Iterator[tuple[torch.Tensor | None, int | None]]:
    yield None, None
    for shape, mask_type in (((3, 3), 0), ((2, 3), 1), ((2, 4, 3, 3), 2)):
        hidden = make(*shape, dtype=torch.bool)
        hidden[..., 0] = False
        yield hidden, mask_type
    yield torch.tensor([[0, -math.inf, 0], [-math.inf] * 3], dtype=make.dtype), 1


def _dense(make: Make, outputs: int, inputs: int) -> tuple[torch.Tensor, torch.Tensor]:
    return make(outputs, inputs, low=-0.5, high=0.5), make(outputs, low=-0.5, high=0.5)


def multi_head(make: Make) -> Iterator[Sample]:
    reports = ((False, False), (True, False), (True, True))
    for (mask, mask_type), report in itertools.product(_layer_masks(make), reports):
        inputs = (make(2, 3, 8, low=-1, high=1) for _ in range(3))
        yield sample(*inputs, 8, 4, *_dense(make, 24, 8), *_dense(make, 8, 8), mask, *report, mask_type)


def encoder_layers(make: Make) -> Iterator[Sample]:
    for masking, use_gelu, norm_first in itertools.product(_layer_masks(make), (False, True), (False, True)):
        attending = (8, 4, *_dense(make, 24, 8), *_dense(make, 8, 8))
        norms = (make(8, low=-1, high=1) for _ in range(4))
        feeding = (*_dense(make, 6, 8), *_dense(make, 8, 6))
        yield sample(make(2, 3, 8, low=-1, high=1), *attending, use_gelu, norm_first, 1e-3, *norms, *feeding, *masking)


def not_empty(resized: Sample) -> Sample | None:
    """PyTorch's fused kernels divide by their sizes, unchecked."""
    return resized if all(x.numel() for x in resized.tensors) else None


def whole_groups(resized: Sample) -> Sample | None:
    """The fused kernels also take it on trust that each key head serves as many query heads."""
    return resized if not_empty(resized) and resized.input.size(1) % resized.args[0].size(1) == 0 else None


def with_heads(resized: Sample) -> Sample | None:
    """To group the query heads, PyTorch divides by the number of the others, unchecked. torch 2.9 always does."""
    if torch.__version__ < "2.13" and any(x.ndim == 4 and not x.size(1) for x in resized.tensors):
        return None
    return None if resized.kwargs.get("enable_gqa") and not all(x.size(-3) for x in resized.args[:2]) else resized


def without_dropout(given: Sample) -> Sample:
    """Of either attention OpInfo. multi_head_attention_forward has its rate among its positional arguments."""
    if "dropout_p" in given.kwargs:
        return dataclasses.replace(given, kwargs=given.kwargs | {"dropout_p": 0.0})
    return dataclasses.replace(given, args=tuple(0.0 if isinstance(x, float) else x for x in given.args))


def finite_alike(results: Results) -> None:
    """All that two draws of dropout over a few weights have in common."""
    for actual, expected in zip(results.actual, results.expected, strict=True):
        results.assert_close(actual.isfinite(), expected.isfinite())


def exposed_weights(make: Make) -> Iterator[Sample]:
    """With the identity for its values, attention returns its weights."""
    query, key = make(2, 3, 100, 4, low=-1, high=1), make(2, 3, 16, 4, low=-1, high=1)
    yield sample(query, key, torch.eye(16, dtype=make.dtype).repeat(2, 3, 1, 1), dropout_p=0.25)


def weights_dropped(results: Results) -> None:
    query, key, value = results.sample.tensors
    undropped = functional.scaled_dot_product_attention(query, key, value)
    assert_dropped(results.actual[0], undropped, results.sample.kwargs["dropout_p"], zeroing, 0)


def still_exposed(resized: Sample) -> Sample:
    query, key, value = resized.tensors
    return resized.with_tensors([query, key, torch.eye(*value.shape[-2:], dtype=value.dtype).expand_as(value).clone()])
