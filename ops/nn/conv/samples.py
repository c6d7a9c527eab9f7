"""Samples for the overloads that no OpInfo calls, and the sizes at which they hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch

from atenforge.conformance import Make, Sample, sample


def convolutions(make: Make) -> Iterator[Sample]:
    def small(*shape: int) -> object:
        return make(*shape, low=-2, high=2)

    # stride, padding, dilation, transposed, output_padding, groups
    yield sample(small(2, 4, 9), small(6, 2, 3), small(6), [2], [1], [1], False, [0], 2)
    yield sample(small(2, 3, 7, 8), small(5, 3, 3, 2), None, [2, 1], [0, 2], [1, 2], False, [0, 0], 1)
    yield sample(small(2, 3, 7, 8), small(3, 1, 3, 3), small(3), [2], [1], [1], False, [0], 3)
    yield sample(small(0, 3, 7, 8), small(5, 3, 1, 1), small(5), [1], [0], [1], False, [0], 1)
    yield sample(small(1, 2, 4, 5, 6), small(3, 2, 2, 1, 3), small(3), [1, 2, 1], [1, 0, 1], [2, 1, 1], False, [0], 1)
    yield sample(small(2, 4, 5), small(4, 3, 3), small(6), [3], [1], [1], True, [2], 2)
    yield sample(small(2, 3, 5, 6), small(3, 4, 2, 3), None, [2, 1], [1, 0], [1, 3], True, [1, 2], 1)
    yield sample(small(2, 3, 5, 6), small(3, 4, 1, 2), small(4), [3, 3], [0, 2], [1, 1], True, [2, 0], 1)
    yield sample(small(1, 2, 3, 4, 5), small(2, 3, 2, 2, 1), small(3), [2, 1, 2], [0, 1, 0], [1], True, [1, 0, 0], 1)


def traced_convolutions(make: Make, flags: int = 4) -> Iterator[Sample]:
    for call in convolutions(make):
        yield sample(call.input, *call.args, *[False] * flags)


def named_paddings(make: Make) -> Iterator[Sample]:
    for padding in ("same", "valid"):
        yield sample(make(2, 4, 7, 8), make(6, 2, 2, 3, low=-1, high=1), make(6), [1, 1], padding, [3, 2], 2)


def time_first(make: Make) -> Iterator[Sample]:
    for padding in (0, 2):
        yield sample(make(7, 2, 4), make(3, 4, 5, low=-1, high=1), make(5), padding)


def folds(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 12, 12), (4, 5), (2, 2))
    yield sample(make(12, 12), (4, 5), 2)
    yield sample(make(0, 4, 4), 4, 2, stride=2)
    yield sample(make(2, 18, 15), (7, 9), (3, 2), dilation=(2, 1), padding=(1, 1), stride=(2, 2))
    yield sample(make(1, 4, 6), (7, 6), (2, 2), padding=(0, 1), stride=(3, 3))
    yield sample(make(2, 3, 48), (4, 6), (1, 3), dilation=(1, 2), padding=(1, 3))


def valid_without_onednn(op: Callable[..., object], resized: Sample) -> Sample | None:
    """PyTorch rejects a transposed convolution whose padding leaves nothing, but oneDNN lets it through. That runs
    half precision on the CPUs that have instructions for it."""
    try:
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            op(resized.input, *resized.args, **resized.kwargs)
    except (RuntimeError, IndexError) as error:
        if "Output size is too small" in str(error):
            return None
    return resized
