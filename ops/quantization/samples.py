"""op_db has no fake quantization."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from atenforge.conformance import Make, Sample, sample

# A scale, a zero point, and the lowest and highest levels.
_GRIDS = [(0.05, 120, 0, 255), (0.25, -3, -8, 7), (0.3, 1, 0, 127), (1e-3, 0, -(2**15), 2**15 - 1)]
_CHANNELS = 3


def _inputs(make: Make, scale: float) -> Iterator[torch.Tensor]:
    yield from (make(2, 5, 6), make(), make(0, 4))
    # Halfway between two levels, where the order of the operations decides.
    yield (torch.arange(-40.5, 40) * scale).to(make.dtype)
    yield torch.tensor([math.nan, math.inf, -math.inf, 6e4, -0.0], dtype=make.dtype)


def per_tensor(make: Make) -> Iterator[Sample]:
    for grid in _GRIDS:
        for x in _inputs(make, grid[0]):
            yield sample(x, *grid)


def grid_in_tensors(make: Make) -> Iterator[Sample]:
    for call, shape in zip(per_tensor(make), itertools.cycle([(1,), ()])):
        scale, zero_point, *levels = call.args
        yield sample(call.input, torch.full(shape, scale), torch.full(shape, zero_point, dtype=torch.int32), *levels)


def switched(make: Make) -> Iterator[Sample]:
    for call, enabled in zip(grid_in_tensors(make), itertools.cycle([1, 1, 0])):
        yield sample(call.input, *call.args[:2], torch.tensor([enabled]), *call.args[2:])


def learned_per_tensor(make: Make) -> Iterator[Sample]:
    for (scale, zero_point, *levels), drift in itertools.product(_GRIDS, (0.5, -0.7, 300.0)):
        yield sample(make(4, 5), torch.tensor([scale]), torch.tensor([zero_point + drift]), *levels, 0.5)


def per_channel(make: Make) -> Iterator[Sample]:
    for (scale, zero_point, *levels), dtype in itertools.product(_GRIDS, (torch.int32, torch.float32)):
        scales = scale * torch.tensor([1, 0.7, 3])
        zero_points = (zero_point + torch.tensor([0, 1.25, 2.5])).to(dtype)
        ties = (torch.arange(-40.5, 40)[:, None] * scales).to(make.dtype)
        for x, dim in ((make(_CHANNELS, 2, 4, 5), 0), (make(2, _CHANNELS, 4), 1), (make(0, _CHANNELS), 1), (ties, 1)):
            yield sample(x, scales, zero_points, dim, *levels)


def learned_per_channel(make: Make) -> Iterator[Sample]:
    for scale, zero_point, *levels in _GRIDS:
        zero_points = zero_point + torch.tensor([0.5, -0.7, 300.0])
        yield sample(make(2, _CHANNELS, 4), scale * torch.tensor([1, 0.7, 3]), zero_points, 1, *levels, 0.5)


def observed(make: Make) -> Iterator[Sample]:
    def call(x: torch.Tensor, switches: tuple[int, int], ends: torch.Tensor, *options: Any) -> Sample:
        grid = torch.ones(ends[0].numel()), torch.zeros(ends[0].numel(), dtype=torch.int32)
        return sample(x, *(torch.tensor([on]) for on in switches), *map(torch.clone, ends), *grid, 0.25, *options)

    seen, unseen = torch.tensor([[-2.0, 0.5, -7.0], [3.0, 4.0, -1.0]]), torch.tensor([math.inf, -math.inf])
    for switches, symmetric in itertools.product(((1, 1), (0, 1), (1, 0), (0, 0)), (False, True)):
        yield call(make(4, 5), switches, seen[:, 0], 0, 255, 0, False, symmetric)
        yield call(make(_CHANNELS, 4, 5), switches, seen, -128, 127, 0, True, symmetric)
    yield call(make(4, 5), (1, 1), unseen, 0, 127, 0, False, False)
    # A channel for each range: even about zero, one-sided, too narrow for the least scale, and empty.
    sizes = torch.logspace(-6, 1, 60)
    ranges = torch.cat([torch.tensor(ends)[:, None] * sizes for ends in ((-1, 1), (0, 1), (-1, 0), (-1, 3), (0, 0))], 1)
    for levels, symmetric in itertools.product(((0, 255), (-128, 127), (-127, 127), (0, 15)), (False, True)):
        yield call(make(ranges.shape[1], 2), (0, 1), ranges, *levels, 0, True, symmetric)


def with_state(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op`, followed in its results by the four tensors that it overwrites."""

    def call(x: torch.Tensor, *args: Any) -> Any:
        state = [tensor.clone() for tensor in args[2:6]]
        return op(x, *args[:2], *state, *args[6:]), state

    return call


def with_statistics(resized: Sample) -> Sample | None:
    """PyTorch would resize empty statistics, and leave the new scales uninitialized."""
    least, greatest = resized.args[2:4]
    if not least.numel():
        return None
    tensors = resized.tensors
    tensors[3:5] = torch.minimum(least, greatest), torch.maximum(least, greatest)
    return resized.with_tensors(tensors) if least.isfinite().all() else resized
