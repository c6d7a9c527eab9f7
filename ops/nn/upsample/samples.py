"""Samples for the overloads that no OpInfo calls, and for what theirs leave out."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Results, Sample, sample

_SIZES = (5, 7, 6)


def _image(make: Make, rank: int) -> torch.Tensor:
    return make(2, 3, *_SIZES[:rank], low=0, high=256 if make.dtype == torch.uint8 else 1)


def _alignments(filtered: bool) -> list[tuple[bool, ...]]:
    return [(False,), (True,)] if filtered else [()]


def sizes_with_scales(make: Make, rank: int, filtered: bool) -> Iterator[Sample]:
    for alignment in _alignments(filtered):
        yield sample(_image(make, rank), (8, 4, 9)[:rank], *alignment)
        yield sample(_image(make, rank), (10, 14, 12)[:rank], *alignment, *(2.0,) * rank)
        yield sample(_image(make, rank), (10, 4, 6)[:rank], *alignment, *(2.1, 0.6, 1.1)[:rank])
        # The scales need not agree with the sizes.
        yield sample(_image(make, rank), (5, 9, 4)[:rank], *alignment, *(1.15, 2.0, 0.5)[:rank])


def sizes_or_scales(make: Make, rank: int, filtered: bool) -> Iterator[Sample]:
    for alignment in _alignments(filtered):
        yield sample(_image(make, rank), (3, 131, 6)[:rank], *alignment, None)
        for scales in ((3.0, 2.0, 1.0), (0.5, 1.5, 2.0), (1.125, 1.125, 1.125), (1.1, 20.3, 0.7)):
            yield sample(_image(make, rank), None, *alignment, list(scales[:rank]))


def areas(make: Make) -> Iterator[Sample]:
    for sizes in ((8, 4), (2, 3), (5, 7), (5, 2)):
        yield sample(_image(make, 2), sizes)
    yield sample(_image(make, 2), (10, 4), 2.1, 0.6)
    yield sample(_image(make, 2), (3, 4), 0.7, 0.6)


def wider_than_one(call: Sample) -> Sample | None:
    """PyTorch's separable kernels repeat the first row of a result that is one pixel wide; ours don't."""
    scales = call.argument(2, "scale_factors")
    return None if isinstance(scales, list | tuple) and call.input.shape[-1] * scales[-1] < 2 else call


def zero_beyond_the_input(results: Results) -> None:
    """Where the scales put a pixel beyond the input, PyTorch's antialiasing kernels multiply by 0 whatever lies in
    memory there. That is 0, or NaN if the memory happens to hold one. The samples themselves are finite."""
    (actual,), (expected,) = results.actual, results.expected
    results.assert_close(actual, expected.nan_to_num(0))


def far_points(make: Make) -> Iterator[Sample]:
    """Points well outside the image, on pixels' centres and halfway between them."""
    for sizes, modes in (((4, 5), 3), ((1, 8), 3), ((2, 1, 4), 2)):
        grid = (make.index(2, *(3, 6, 7)[-len(sizes) :], len(sizes), low=-24, high=25) / 8).to(make.dtype)
        for mode in range(modes):
            for padding in range(3):
                for align_corners in (False, True):
                    yield sample(make(2, 3, *sizes, low=-1, high=1), grid, mode, padding, align_corners)


def affine_maps(make: Make) -> Iterator[Sample]:
    for align_corners in (False, True):
        for sizes in ((4, 5), (1, 6), (4, 1, 5)):
            yield sample(make(2, len(sizes), len(sizes) + 1, low=-2, high=2), [2, 3, *sizes], align_corners)
