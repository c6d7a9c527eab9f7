"""op_db has none of pt2e's ops."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # Registers the ops.

from atenforge.conformance import Make, OpCase, Sample, sample
from atenforge.ops import HALVES
from atenforge.ops.quantization import decomposed

_OPS = torch.ops.quantized_decomposed
_VALUES = (torch.float32, *HALVES)
_LEVELS = (torch.uint8, torch.int8, torch.int16, torch.int32)
# A scale, a zero point, the lowest and highest levels, and their dtype.
_GRIDS = [
    (0.05, 120, 0, 255, torch.uint8),
    (0.25, -3, -128, 127, torch.int8),
    (0.3, 1, 0, 127, torch.uint8),
    (0.7, 2, -8, 7, torch.int8),
    (0.1, 300, -128, 127, torch.int8),
    (1e-3, 5, -(2**15), 2**15 - 1, torch.int16),
    (1e-4, 0, -(2**20), 2**20, torch.int32),
]
_CHANNELS = 3
_SIZE_OF_GROUPS = "the size of a group is an attribute"

Samples = Callable[[Make], Iterable[Sample]]


def _ties(make: Make, scale: Any) -> torch.Tensor:
    """Halfway between two levels, where the order of the operations decides."""
    return (torch.arange(-40.5, 40)[:, None] * scale).to(make.dtype)


def _values(make: Make) -> Iterator[Sample]:
    for grid in _GRIDS:
        yield from (sample(x, *grid) for x in (make(2, 5, 6), _ties(make, grid[0]), make(), make(0, 4)))


def _levels(make: Make) -> Iterator[Sample]:
    for grid in _GRIDS:
        if grid[-1] == make.dtype:
            yield from (sample(make(*shape, low=grid[2], high=grid[3]), *grid) for shape in ((2, 5, 6), (), (0, 4)))
            yield sample(make(4), *grid, out_dtype=torch.float64)


def _in_tensors(samples: Samples, count: int) -> Samples:
    def drawn(make: Make) -> Iterator[Sample]:
        for call in samples(make):
            yield sample(call.input, *(torch.tensor([x]) for x in call.args[:count]), *call.args[count:], **call.kwargs)

    return drawn


def _channel_grids(dtype: torch.dtype | None = None) -> Iterator[tuple[Any, ...]]:
    for (scale, zero_point, *levels), wide in zip(_GRIDS, itertools.cycle([torch.float32, torch.float64])):
        if dtype in (None, levels[-1]):
            yield scale * torch.tensor([1, 0.7, 3], dtype=wide), zero_point + torch.arange(_CHANNELS), *levels


def _values_by_channel(make: Make) -> Iterator[Sample]:
    for scales, zero_points, *levels in _channel_grids():
        for x, dim in ((make(_CHANNELS, 2, 4), 0), (make(2, _CHANNELS, 4), 1), (_ties(make, scales), 1)):
            yield sample(x, scales, zero_points, dim, *levels)


def _levels_by_channel(make: Make) -> Iterator[Sample]:
    for scales, zero_points, *levels in _channel_grids(make.dtype):
        yield sample(make(_CHANNELS, 2, 4), scales, zero_points, 0, *levels)
        yield sample(make(2, _CHANNELS, 4), scales, None, 1, *levels)


def _grids(make: Make, *shape: int) -> tuple[Any, ...]:
    return (
        make(*shape, low=0.02, high=0.2, dtype=torch.float32),
        make.index(*shape, low=-5, high=5),
        -128,
        127,
        torch.int8,
    )


def _tokens(*rest: Any) -> Samples:
    return lambda make: (sample(make(*shape, 6), *_grids(make, *shape, 1), *rest) for shape in ((4,), (2, 3)))


def _groups(*rest: Any) -> Samples:
    return lambda make: (
        sample(make(3, 8), *_grids(make, 3, count), size, *rest) for count, size in ((2, 4), (1, 8), (1, 32))
    )


def _ranges(make: Make) -> Iterator[torch.Tensor]:
    yield from (make(4, 5), make(2, 3, 4, low=1), make(7, high=-1), torch.zeros(2, 3, dtype=make.dtype))


def _observed(make: Make) -> Iterator[Sample]:
    return (sample(x, *grid[2:4], 2**-12, grid[4]) for x in _ranges(make) for grid in _GRIDS[:4])


def _observed_tokens(make: Make) -> Iterator[Sample]:
    return (sample(x, torch.int8) for x in _ranges(make))


def _case(name: str, lowering: Any, samples: Samples, dtypes: Any, **options: Any) -> OpCase:
    packet, _, overload = name.partition(".")
    op = getattr(getattr(_OPS, packet), overload or "default")
    return OpCase(f"quantized_decomposed.{name}", lowering, op=op, samples=samples, dtypes=dtypes, **options)


_FLOAT = [torch.float32]
CASES = [
    *(
        _case(f"{name}{overload}", lowering, _in_tensors(samples, count), dtypes)
        for name, lowering, samples, dtypes in (
            ("quantize_per_tensor", decomposed.quantize_per_tensor, _values, _VALUES),
            ("dequantize_per_tensor", decomposed.dequantize_per_tensor, _levels, _LEVELS),
        )
        for overload, count in (("", 0), (".tensor", 2), (".tensor2", 4))
    ),
    _case("quantize_per_channel", decomposed.quantize_per_channel, _values_by_channel, _VALUES),
    _case("dequantize_per_channel", decomposed.dequantize_per_channel, _levels_by_channel, _LEVELS),
    _case("quantize_per_token", decomposed.quantize_per_token, _tokens(), _VALUES),
    _case("dequantize_per_token", decomposed.dequantize_per_token, _tokens(torch.float32), [torch.int8]),
    _case("quantize_per_channel_group", decomposed.quantize_per_group, _groups(), _VALUES, fixed_dims=_SIZE_OF_GROUPS),
    _case(
        "dequantize_per_channel_group",
        decomposed.dequantize_per_group,
        _groups(torch.float32),
        [torch.int8],
        fixed_dims=_SIZE_OF_GROUPS,
    ),
    _case("choose_qparams.tensor", decomposed.choose_grid, _observed, _FLOAT),
    _case("choose_qparams_symmetric.tensor", decomposed.choose_symmetric_grid, _observed, _FLOAT),
    _case("choose_qparams_per_token", decomposed.choose_grid_per_token, _observed_tokens, _VALUES),
    _case("choose_qparams_per_token_asymmetric", decomposed.choose_asymmetric_grid_per_token, _observed_tokens, _FLOAT),
    _case("convert_element_type.no_fuse", decomposed.convert, lambda make: [sample(make(3), torch.float16)], _FLOAT),
]
