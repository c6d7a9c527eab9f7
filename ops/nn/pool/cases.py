from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import torch
from torch.nn import functional

from atenforge.conformance import OpCase, Results, Sample
from atenforge.ops import FLOATS, INTEGERS, aten
from atenforge.ops.nn.pool import adaptive, backward, maximum, samples

_RANKS = (1, 2, 3)
_WIDE = (torch.float32, torch.float64)
_PLAIN_OUTPUT = "the op takes its output size as plain ints, and None or a ratio makes that follow the input"
_HALF_SUMS = "PyTorch rounds the partial sums to half precision"


def _padded_pool(x: torch.Tensor, pool: Callable[..., torch.Tensor], width: int, padding: int) -> torch.Tensor:
    return pool(functional.pad(x, (0, width, 1, 1)), 3, 2, padding, ceil_mode=True)


def _picks_from_each_plane(results: Results, rank: int) -> None:
    """The windows are random, but for the last."""
    planes = results.sample.input.flatten(-rank)
    values, *indices = (x.flatten(-rank) for x in results.actual)
    results.assert_close(values[..., -1], results.expected[0].flatten(-rank)[..., -1], "the last window")
    assert (values.unsqueeze(-1) == planes.unsqueeze(-2)).any(-1).all(), "a maximum is not in its plane"
    for index in indices:
        results.assert_close(planes.gather(-1, index), values, "the values at the indices")


def _own(name: str, calls: Callable[..., Iterator[Sample]], rank: int, dtypes: Sequence[torch.dtype]) -> OpCase:
    op = getattr(aten, name).default if hasattr(aten, name) else getattr(functional, name)
    reached = f"aten::{name.replace('lp_', 'avg_')}"
    return OpCase(name, reached, samples=functools.partial(calls, rank=rank), op=op, dtypes=dtypes).differentiated()


CASES = [
    *(_own(f"avg_pool{rank}d", samples.averages, rank, (*_WIDE, torch.int64)) for rank in _RANKS),
    *(_own(f"max_pool{rank}d_with_indices", samples.maxima, rank, (*FLOATS, *INTEGERS)) for rank in _RANKS),
    *(_own(f"lp_pool{rank}d", samples.norms, rank, _WIDE) for rank in _RANKS),
    *(_own(f"fractional_max_pool{rank}d", samples.fractions, rank, FLOATS) for rank in (2, 3)),
    OpCase("max_pool2d_with_indices_backward", backward.max_pool2d_backward, resize=samples.without_empty_windows),
    OpCase(
        "pool after pad",
        aten.max_pool2d.default,
        aten.avg_pool2d.default,
        samples=samples.negative_images,
        op=_padded_pool,
        dtypes=FLOATS,
    ),
    *(
        OpCase(
            f"nn.functional.fractional_max_pool{rank}d",
            adaptive.fractional_max_pool,
            nondeterministic=True,
            fixed_dims=_PLAIN_OUTPUT,
            comparison=functools.partial(_picks_from_each_plane, rank=rank),
        ).gradient_fixes_sizes(_PLAIN_OUTPUT)
        for rank in (2, 3)
    ),
    *(OpCase(f"nn.functional.max_pool{rank}d", f"aten::max_pool{rank}d_with_indices") for rank in _RANKS),
    *(OpCase(f"nn.functional.avg_pool{rank}d", f"aten::avg_pool{rank}d") for rank in _RANKS),
    OpCase("nn.functional.adaptive_avg_pool1d", aten.adaptive_avg_pool1d.default),
    OpCase("nn.functional.adaptive_avg_pool2d", aten.adaptive_avg_pool2d.default),
    OpCase("nn.functional.adaptive_avg_pool3d", aten.adaptive_avg_pool3d.default).judged_in_float64(reason=_HALF_SUMS),
    *(
        OpCase(f"nn.functional.adaptive_max_pool{rank}d", f"aten::adaptive_max_pool{rank}d").gradient_fixes_sizes(
            _PLAIN_OUTPUT
        )
        for rank in _RANKS
    ),
    OpCase(
        "_adaptive_avg_pool2d",
        aten._adaptive_avg_pool2d.default,
        opinfo="nn.functional.adaptive_avg_pool2d",
        op=aten._adaptive_avg_pool2d.default,
    ),
    OpCase(
        "_adaptive_avg_pool3d",
        aten._adaptive_avg_pool3d.default,
        opinfo="nn.functional.adaptive_avg_pool3d",
        op=aten._adaptive_avg_pool3d.default,
    ).judged_in_float64(reason=_HALF_SUMS),
    *(OpCase(f"nn.functional.max_unpool{rank}d", maximum.max_unpool) for rank in _RANKS),
]
