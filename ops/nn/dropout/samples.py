"""Samples large enough to show a rate of dropping, and the comparisons that judge a draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch

from atenforge.conformance import Make, Results, Sample, sample

# How often a right lowering may fail one comparison.
_FALSE_ALARMS = 1e-12

# From an input and p, what an element becomes if it is kept, and if it is dropped.
Outcomes = Callable[[torch.Tensor, float], tuple[torch.Tensor, torch.Tensor]]


def rates(make: Make) -> Iterator[Sample]:
    for p, train in ((0.2, True), (0.75, True), (0.0, True), (1.0, True), (0.5, False)):
        yield sample(make(100, 60, 2, low=1), p, train)


def native(make: Make) -> Iterator[Sample]:
    yield from rates(make)
    yield sample(make(100, 60, low=1), 0.2, None)
    yield sample(make(low=1), 0.5, True)


def zeroing(x: torch.Tensor, p: float) -> tuple[torch.Tensor, torch.Tensor]:
    return x / (1 - p), x * 0


def saturating(x: torch.Tensor, p: float) -> tuple[torch.Tensor, torch.Tensor]:
    floor = torch.selu(torch.full_like(x, -math.inf))
    spread = ((1 - p) + p * (1 - p) * floor**2).sqrt()
    return (x - p * floor) / spread, (floor - p * floor) / spread


def assert_rate(dropped: torch.Tensor, p: float) -> None:
    """By Hoeffding's inequality."""
    if count := dropped.numel():
        share = float(dropped.double().mean())
        assert abs(share - p) <= math.sqrt(math.log(2 / _FALSE_ALARMS) / (2 * count)), f"{share:.3f} are dropped"


def assert_dropped(output: torch.Tensor, x: torch.Tensor, p: float, outcomes: Outcomes, unit_dims: int) -> None:
    """Each unit, which spans the last `unit_dims` dims, is kept or dropped whole, and a share `p` of them dropped."""
    error = 4 * torch.finfo(output.dtype).eps
    kept, dropped = (torch.isclose(output.double(), y, error, error) for y in outcomes(x.double(), p))
    for _ in range(unit_dims):
        kept, dropped = kept.all(-1), dropped.all(-1)
    assert (kept | dropped).all(), "a value is neither kept nor dropped"
    assert_rate(dropped[kept != dropped], p)


def drawn_by(
    outcomes: Outcomes, *, trains_by_default: bool = True, unit_dims: Callable[[int], int] = lambda rank: 0
) -> Callable[[Results], None]:
    """PyTorch's own result is held to the same test, which checks the test."""

    def compare(results: Results) -> None:
        x, p = results.sample.input, results.sample.argument(0, "p", 0.5)
        if results.sample.argument(1, "training", trains_by_default) is False or p in (0, 1):
            for actual, expected in zip(results.actual, results.expected, strict=True):
                results.assert_close(actual, expected)
            return
        for output, *masks in (results.expected, results.actual):
            assert_dropped(output, x, p, outcomes, unit_dims(x.ndim))
            assert all(torch.equal(mask, output != 0) for mask in masks), "the mask is not the one applied"

    return compare


def each_kind(make: Make) -> Iterator[Sample]:
    for name in ("dropout", "dropout2d"):
        yield sample(make(6, 8, 3, 5, low=1, high=2), name)


def with_gradient(x: torch.Tensor, name: str) -> tuple[torch.Tensor, torch.Tensor]:
    with torch.inference_mode(False), torch.enable_grad():
        x = x.detach().requires_grad_()
        y = getattr(torch.nn.functional, name)(x, 0.4, True)
        return y.detach(), torch.autograd.grad(y, x, x.detach())[0]


def gradient_has_the_mask(results: Results) -> None:
    """Dropout is a diagonal map, so the gradient for the seed `x` is the result itself, whatever was drawn."""
    output, gradient = results.actual
    assert_rate(output.flatten(2)[..., :1] == 0, 0.4)
    results.assert_close(gradient, output, "the gradient")
