"""Samples large enough to show a distribution, and the comparisons that judge them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch

from atenforge.conformance import Make, Results, Sample, sample

MANY = 60_000
# How often a right lowering may fail one comparison.
_FALSE_ALARMS = 1e-12

Comparison = Callable[[Results], None]
Samples = Callable[[Make], Iterator[Sample]]


def assert_same_distribution(actual: torch.Tensor, expected: torch.Tensor) -> None:
    """The two-sample Kolmogorov-Smirnov test, with the bound of Wei and Dudley (2012)."""
    if actual.is_complex():
        for part in (torch.real, torch.imag, torch.abs):
            assert_same_distribution(part(actual), part(expected))
    elif count := actual.numel():
        ours, theirs = (x.double().flatten().sort().values for x in (actual, expected))
        points = theirs[:: max(1, count // 1000)].contiguous()
        below = [torch.searchsorted(x, points, right=True) for x in (ours, theirs)]
        distance = float((below[0] - below[1]).abs().max()) / count
        assert distance <= math.sqrt(math.log(math.e / _FALSE_ALARMS) / count), f"the CDFs differ by {distance:.3f}"


def within(support: Callable[[Sample, torch.Tensor], torch.Tensor]) -> Comparison:
    """Every draw lies in the support, and together they are distributed as PyTorch's are."""

    def compare(results: Results) -> None:
        (actual,), (expected,) = results.actual, results.expected
        draws = torch.view_as_real(actual) if actual.is_complex() else actual
        inside = support(results.sample, draws)
        assert inside.all(), f"{draws[~inside][0]} is out of range"
        assert_same_distribution(actual, expected)

    return compare


def _in_interval(given: Sample, x: torch.Tensor) -> torch.Tensor:
    low, high = (
        torch.tensor(bound, dtype=x.dtype) for bound in (given.argument(0, "from", 0), given.argument(1, "to", 1))
    )
    return (x >= low) & ((x < high) | (x == low))


def _in_range(given: Sample, x: torch.Tensor) -> torch.Tensor:
    """The bounds are the arguments that are whole numbers, or 0-d tensors after the first."""
    bounds = [given.input] * isinstance(given.input, int)
    bounds += [int(bound) for bound in given.args if isinstance(bound, int | torch.Tensor)]
    low, high = [0, *bounds][-2:]
    whole = x.long()
    return (whole >= low) & (whole < high) & (whole == x)


finite = within(lambda _, x: x.isfinite())
numbers = within(lambda _, x: ~x.isnan())
not_negative = within(lambda _, x: x >= 0)
counts = within(lambda _, x: (x >= 1) & (x.long() == x))
unit_interval = within(lambda _, x: (x >= 0) & (x < 1))
interval = within(_in_interval)
integer_range = within(_in_range)


def normal_draws(results: Results) -> None:
    mean, std = map(torch.as_tensor, (results.sample.input, results.sample.argument(0, "std", 1)))
    (actual,), (expected,) = results.actual, results.expected
    slack = torch.finfo(actual.dtype).eps * mean.abs()
    assert ((actual - mean).abs() <= 9 * std + slack).all(), "a draw lies more than nine deviations from its mean"
    assert_same_distribution(*(((x - mean) / std).masked_fill(std == 0, 0) for x in (actual, expected)))


def coin_flips(results: Results) -> None:
    (actual,), (expected,) = results.actual, results.expected
    p = torch.as_tensor(results.sample.argument(0, "p", results.sample.input)).expand(actual.shape)
    assert (((actual == 0) & (p < 1)) | ((actual == 1) & (p > 0))).all(), "an impossible outcome"
    for group in (p < 0.5, p >= 0.5):
        assert_same_distribution(actual[group], expected[group])


def permutation(results: Results) -> None:
    (actual,), (expected,) = results.actual, results.expected
    assert torch.equal(actual.sort().values, expected.sort().values), "not a permutation"
    assert_same_distribution(actual.double().diff(), expected.double().diff())


def categories(results: Results) -> None:
    (actual,), (expected,) = results.actual, results.expected
    weights = results.sample.input
    chosen, reference = weights.gather(-1, actual), weights.gather(-1, expected)
    assert torch.equal(chosen > 0, reference > 0), "a category without weight was drawn"
    if not results.sample.argument(1, "replacement", False):
        assert actual.sort().values.diff().all(), "a category was drawn twice"
    # Along the longer dim, where the draws are independent.
    if actual.ndim == 2:
        dim = int(actual.shape[1] < actual.shape[0])
        for ours, theirs in zip(actual.unbind(dim), expected.unbind(dim), strict=True):
            assert_same_distribution(ours, theirs)


def of_shape(*arguments: tuple[object, ...]) -> Samples:
    """For a factory: `op(*arguments, shape, dtype=...)`."""

    def samples(make: Make) -> Iterator[Sample]:
        for leading in arguments:
            for shape in ([3, MANY // 3], [], [0, 2]):
                yield sample(*leading, shape, dtype=make.dtype)

    return samples


def like(*arguments: tuple[object, ...]) -> Samples:
    """For `op(tensor, *arguments)`."""

    def samples(make: Make) -> Iterator[Sample]:
        for trailing in arguments:
            yield sample(make(MANY), *trailing)

    return samples


def wide_ranges(make: Make) -> Iterator[Sample]:
    """Spans beyond int64, and ends that a float would round across."""
    low, high = (-(2**63), 2**63 - 1) if make.dtype == torch.int64 else (2049, 60_000)
    yield sample(low, high, [MANY], dtype=make.dtype)


def tensor_bounds(make: Make) -> Iterator[Sample]:
    yield sample(make(MANY), torch.tensor(2 if make.dtype == torch.bool else 7))


def permutations(make: Make) -> Iterator[Sample]:
    for n in (0, 1, 100, *[MANY] * (make.dtype.itemsize > 2)):
        yield sample(n, dtype=make.dtype)


def normal_parameters(make: Make) -> Iterator[Sample]:
    mean, std = make(MANY, low=-2, high=2), make(MANY, low=1, high=4)
    yield sample(mean, std)
    yield sample(mean, 3.0)
    yield sample(-1.5, std)
    yield sample(mean[:200, None], std[:300])


def probabilities(make: Make) -> Iterator[Sample]:
    # Not random, since PyTorch may flip its coins with the very draws that made them.
    yield sample(torch.linspace(-0.2, 1.2, MANY).clamp(0, 1).to(make.dtype))


def separate_probabilities(make: Make) -> Iterator[Sample]:
    yield sample(make(MANY // 4, 4), torch.tensor([0, 0.1, 0.8, 1]))


def weights(make: Make) -> Iterator[Sample]:
    row = torch.tensor([0, 5, 1, 0, 2, 8, 0], dtype=make.dtype)
    yield sample(torch.stack([row, row.flip(0)]), MANY // 2, True)
    yield sample(row.repeat(MANY // 4, 1), 1, True)
    yield sample(row.repeat(MANY // 4, 1), 3, False)
