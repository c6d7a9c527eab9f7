from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance import OpCase, torch_version
from atenforge.ops import FLOATS, INTEGERS, aten
from atenforge.ops.random import continuous, discrete, samples
from atenforge.ops.random.samples import like, of_shape

_INEXACT = (*FLOATS, torch.complex64)
_REAL = (*FLOATS, *INTEGERS)


def drawn(name: str, lowering: Callable[..., Any], comparison: samples.Comparison, **options: Any) -> OpCase:
    return OpCase(name, lowering, nondeterministic=True, comparison=comparison, **options)


def large(
    name: str,
    op: Callable[..., Any],
    lowering: Callable[..., Any],
    comparison: samples.Comparison,
    given: samples.Samples,
    dtypes: Any = FLOATS,
    **options: Any,
) -> OpCase:
    """The OpInfos' samples are too small to show more than a range."""
    return drawn(name, lowering, comparison, op=op, samples=given, dtypes=dtypes, **options)


def with_generator(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: op(*args, generator=None, **kwargs)


_BELOW, _BETWEEN = [(2,), (100,)], [(3, 8), (0, 1)]
_NEW = torch_version >= "2.13"

CASES = [
    # This OpInfo calls randn_like.
    drawn("rand_like", continuous.rand_like, samples.unit_interval, op=torch.rand_like),
    drawn("uniform", continuous.uniform, samples.interval),
    drawn("randn", continuous.randn, samples.finite),
    drawn("randn_like", continuous.randn_like, samples.finite),
    drawn("normal", continuous.normal, samples.normal_draws, variant=""),
    drawn("normal.number_mean", continuous.normal, samples.normal_draws, op=torch.normal),
    drawn("normal.in_place", continuous.normal_like, samples.finite),
    drawn("log_normal", continuous.log_normal, samples.not_negative),
    drawn("exponential", continuous.exponential, samples.not_negative),
    drawn("cauchy", continuous.cauchy, samples.numbers),
    drawn("randint", discrete.randint, samples.integer_range),
    drawn("randint_like", discrete.randint_like, samples.integer_range),
    drawn("bernoulli", discrete.bernoulli, samples.coin_flips),
    drawn("geometric", discrete.geometric, samples.counts),
    drawn("multinomial", discrete.multinomial, samples.categories),
    large("rand", torch.rand, continuous.rand, samples.unit_interval, of_shape(()), _INEXACT),
    large("rand_like.large", torch.rand_like, continuous.rand_like, samples.unit_interval, like(())),
    large("uniform.large", aten.uniform, continuous.uniform, samples.interval, like((), (-3.0, 5.0)), _INEXACT),
    large("randn.large", torch.randn, continuous.randn, samples.finite, of_shape(()), _INEXACT),
    large("randn_like.large", torch.randn_like, continuous.randn_like, samples.finite, like(())),
    large("normal.large", torch.normal, continuous.normal, samples.normal_draws, samples.normal_parameters),
    large("normal.of_shape", torch.normal, continuous.normal_of_shape, samples.finite, of_shape((2.0, 3.0)), _INEXACT),
    large("normal.like", aten.normal_functional, continuous.normal_like, samples.finite, like((-1.0, 0.5)), _INEXACT),
    large("log_normal.large", aten.log_normal, continuous.log_normal, samples.not_negative, like((), (-1.0, 0.5))),
    large("exponential.large", aten.exponential, continuous.exponential, samples.not_negative, like((), (3.0,))),
    large("cauchy.large", aten.cauchy, continuous.cauchy, samples.numbers, like((), (2.0, 0.25))),
    large("randint.below", torch.randint, discrete.randint_below, samples.integer_range, of_shape(*_BELOW), _REAL),
    large("randint.low", torch.randint, discrete.randint, samples.integer_range, of_shape(*_BETWEEN), _REAL),
    large(
        "randint.wide",
        torch.randint,
        discrete.randint,
        samples.integer_range,
        samples.wide_ranges,
        (*FLOATS, torch.int64),
    ),
    large("randint_like.low", torch.randint_like, discrete.randint_like, samples.integer_range, like(*_BETWEEN), _REAL),
    large(
        "randint_like.below",
        torch.randint_like,
        discrete.randint_like_below,
        samples.integer_range,
        like(*_BELOW),
        _REAL,
    ),
    large(
        "randint_like.Tensor",
        torch.randint_like,
        discrete.randint_like_below,
        samples.integer_range,
        samples.tensor_bounds,
        _REAL,
    ),
    large("random", aten.random, discrete.random, samples.not_negative, like((), (1, None)), (*_REAL, torch.bool)),
    large("random.bounded", aten.random, discrete.random, samples.integer_range, like((5,), (3, 8)), _REAL),
    large("randperm", torch.randperm, discrete.randperm, samples.permutation, samples.permutations, _REAL),
    large("bernoulli.large", torch.bernoulli, discrete.bernoulli, samples.coin_flips, samples.probabilities),
    large(
        "bernoulli.p",
        aten.bernoulli.p,
        discrete.bernoulli_like,
        samples.coin_flips,
        like((0.3,), (0.0,), (1.0,)),
        (*_REAL, torch.bool),
    ),
    large(
        "bernoulli.Tensor",
        aten.bernoulli.Tensor,
        discrete.bernoulli_like,
        samples.coin_flips,
        samples.separate_probabilities,
        (*_REAL, torch.bool),
    ),
    large("geometric.large", aten.geometric, discrete.geometric, samples.counts, like((0.4,), (0.9,)), _REAL),
    large("multinomial.large", torch.multinomial, discrete.multinomial, samples.categories, samples.weights),
]

# A generator has no meaning in the file: these overloads draw as the others do.
CASES += [
    large(
        f"{name}.generator",
        with_generator(getattr(torch, name)),
        lowering,
        comparison,
        given,
        [torch.float32],
        **options,
    )
    for name, lowering, comparison, given, options in (
        ("rand", continuous.rand, samples.unit_interval, of_shape(()), {}),
        ("randn", continuous.randn, samples.finite, of_shape(()), {}),
        ("randint", discrete.randint, samples.integer_range, of_shape((5,), (3, 8)), {}),
        ("randperm", discrete.randperm, samples.permutation, samples.permutations, {}),
        ("rand_like", continuous.rand_like, samples.unit_interval, like(()), {"enabled_if": _NEW}),
        ("randn_like", continuous.randn_like, samples.finite, like(()), {"enabled_if": _NEW}),
        (
            "randint_like",
            discrete.randint_like,
            samples.integer_range,
            like((5,), (3, 8), (torch.tensor(4),)),
            {"enabled_if": _NEW},
        ),
    )
]
