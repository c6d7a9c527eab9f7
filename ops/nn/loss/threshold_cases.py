"""Each loss whose result or gradient jumps, at the jump and one step to either side."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional

from atenforge.conformance import Make, OpCase, Sample, sample
from atenforge.conformance.spec.slopes import with_slopes
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops import aten
from atenforge.ops.nn.loss import backward, margins, pointwise, ranking
from atenforge.ops.nn.loss.samples import with_examples


def _errors(name: str, widths: tuple[float, ...], make: Make) -> Iterator[Sample]:
    """Only at a width of 0 do the two pieces disagree: the parabola is then 0 / 0."""
    for width in widths:
        x = around(make.dtype, -width, width)
        yield sample(x, torch.zeros_like(x), **{name: width})


def _counts(make: Make) -> Iterator[Sample]:
    """Stirling's term is added above 1."""
    counts = around(make.dtype, 1)
    yield sample(torch.ones_like(counts), counts, full=True)


def _ranked(make: Make) -> Iterator[Sample]:
    for margin in (0.5, 0.1):
        x = around(make.dtype, margin)
        yield sample(x, torch.zeros_like(x), torch.ones_like(x), margin=margin)


def _apart(make: Make) -> Iterator[Sample]:
    for margin in (0.5, 0.1):
        x = around(make.dtype, margin)
        yield sample(x, -torch.ones_like(x), margin=margin)


def _triplets(make: Make) -> Iterator[Sample]:
    """On a line, with the negative as far from the anchor as the positive and the margin together."""
    negative = around(make.dtype, -3)[:, None]
    yield sample(torch.zeros_like(negative), torch.ones_like(negative), negative, margin=2.0, p=1, eps=0.0)


def _scores(make: Make) -> torch.Tensor:
    """The first class, which is the right one, leads the others by a margin of 1."""
    return torch.cat([torch.zeros(1, dtype=make.dtype), around(make.dtype, -1)])[None]


def _one_label(make: Make) -> Iterator[Sample]:
    return (sample(_scores(make), torch.tensor([0]), p=p) for p in (1, 2))


def _listed_label(make: Make) -> Iterator[Sample]:
    yield sample(_scores(make), torch.tensor([[0, -1, 1, 2]]))


def _case(
    name: str, samples: Callable[[Make], Iterator[Sample]], *lowerings: Callable[..., Any], **options: Any
) -> OpCase:
    unreduced = functools.partial(getattr(functional, name), reduction="none")
    return at_thresholds(name, with_slopes(unreduced), samples, *lowerings, **options)


CASES = [
    at_thresholds(
        "smooth_l1_loss",
        # `torch.nn.functional` would call `l1_loss` for a beta of 0.
        with_slopes(functools.partial(aten.smooth_l1_loss.default, reduction=0)),
        functools.partial(_errors, "beta", (0.5, 0.1, 0.0)),
        pointwise.smooth_l1,
        backward.smooth_l1_backward,
    ),
    _case("huber_loss", functools.partial(_errors, "delta", (0.5, 0.1)), pointwise.huber, backward.huber_backward),
    _case("poisson_nll_loss", _counts, pointwise.poisson),
    _case("margin_ranking_loss", _ranked, ranking.margin_ranking),
    _case("hinge_embedding_loss", _apart, ranking.hinge_embedding),
    _case("triplet_margin_loss", _triplets, ranking.triplet_margin),
    _case("multi_margin_loss", _one_label, margins.multi_margin, backward.multi_margin_backward, resize=with_examples),
    _case(
        "multilabel_margin_loss",
        _listed_label,
        margins.multilabel_margin,
        backward.multilabel_margin_backward,
        resize=with_examples,
    ),
]
