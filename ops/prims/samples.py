"""Samples for the prims whose arguments no OpInfo has."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from atenforge.conformance import ALL_DTYPES, Make, Sample, sample

Samples = Callable[[Make], Iterator[Sample]]

# PyTorch implements xor_sum only in its compiler, so this is its definition.
_LIBRARY = torch.library.Library("prims", "IMPL")


def _xor_sum(x: torch.Tensor, dims: list[int] | None, *, output_dtype: None = None) -> torch.Tensor:
    for dim in sorted(dims or range(x.ndim), reverse=True):
        x = functools.reduce(torch.bitwise_xor, x.unbind(dim), x.new_zeros(x.shape[:dim] + x.shape[dim + 1 :]))
    return x.clone()


_LIBRARY.impl("xor_sum", _xor_sum, "CPU")


def of_tensor(*calls: tuple[Any, ...]) -> Samples:
    """Each call is a shape, and then the other arguments; a last dict holds the keywords."""

    def samples(make: Make) -> Iterator[Sample]:
        for shape, *rest in calls:
            keywords = rest.pop() if rest and isinstance(rest[-1], dict) else {}
            yield sample(make(*shape), *rest, **keywords)

    return samples


def creating(*calls: tuple[Any, ...], **keywords: Any) -> Samples:
    """For the factories, which all take a dtype, a device and requires_grad."""

    def samples(make: Make) -> Iterator[Sample]:
        for call in calls:
            yield sample(*call, dtype=make.dtype, device="cpu", **({"requires_grad": False} | keywords))

    return samples


def casts(make: Make) -> Iterator[Sample]:
    return (sample(make(2, 3, low=0), dtype) for dtype in ALL_DTYPES)


def pairs(make: Make) -> Iterator[Sample]:
    return (sample(make(*shape), make(*shape)) for shape in ((), (0,), (2, 3)))


def choices(make: Make) -> Iterator[Sample]:
    return (sample(make(*shape, dtype=torch.bool), make(*shape), make(*shape)) for shape in ((), (0,), (2, 3)))


def dtype_alone(make: Make) -> Iterator[Sample]:
    yield sample(make.dtype)


def scalars(make: Make) -> Iterator[Sample]:
    return (sample(value, dtype=make.dtype, device="cpu") for value in (0, 3, True))


def like_with_value(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 3, dtype=torch.float32), 3, dtype=make.dtype, device="cpu", requires_grad=False)


def uniform_draws(make: Make) -> Iterator[Sample]:
    layout = {} if torch.__version__ < "2.13" else {"stride": [1]}
    yield sample([20_000], low=-1.0, high=3.0, dtype=make.dtype, device="cpu", **layout)


def not_growing(resized: Sample) -> Sample | None:
    """The elements that a resize adds are uninitialized."""
    return resized if resized.input.numel() >= math.prod(resized.args[0]) else None


def not_overlapping(resized: Sample) -> Sample | None:
    """A copy into overlapping memory has no defined result. The strides are those of two rows."""
    return resized if len(resized.input) <= 2 else None


def without_keywords(given: Sample) -> Sample | None:
    """Prims take no alpha, rounding mode or decimals."""
    return None if given.kwargs else given


def with_an_offset(given: Sample) -> Sample:
    return Sample(given.input, (*given.args, given.kwargs.get("storage_offset", 0)))
