"""Samples for the overloads that no OpInfo calls."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.conformance import Make, Sample, sample


def widths(make: Make, rank: int) -> Iterator[Sample]:
    sizes = (5, 6, 7)[:rank]
    yield sample(make(2, 3, *sizes), [2, 1, 0, 3, 1, 1][: 2 * rank])
    yield sample(make(3, *sizes), [4, 4] * rank)
    yield sample(make(0, 3, *sizes), [1, 0] * rank)
    yield sample(make(2, 3, *sizes), [-1, 2, 2, -2, -1, -1][: 2 * rank])


def overlapping_crops(make: Make, rank: int) -> Iterator[Sample]:
    """The padding on one side is read from what the other side loses."""
    yield from widths(make, rank)
    yield sample(make(2, 3, *(5, 6, 7)[:rank]), [-3, 4] * rank)


def if_defined(call: Sample) -> Sample | None:
    """PyTorch doesn't check that a crop leaves enough to wrap round, and then returns uninitialized memory."""
    if call.argument(1, "mode") != "circular":
        return call
    pairs = zip(reversed(call.input.shape), call.args[0][::2], call.args[0][1::2], strict=False)
    return call if all(size + min(a, 0) + min(b, 0) >= max(a, b, 0) for size, a, b in pairs) else None


def numbered_modes(make: Make) -> Iterator[Sample]:
    for mode in range(3):
        yield sample(make(2, 3, 5), [1, 2], mode)
    yield sample(make(2, 3, 5), [1, 2], 3, 1.0)
