from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance import ALL_DTYPES, OpCase, Results, torch_version
from atenforge.ops import FLOATS, INTEGERS, aten
from atenforge.ops.sorting import histograms, ordering, samples, searching, statistics, unique

_FULL = (torch.float32, torch.float64)
_NUMBERS = (*FLOATS, *INTEGERS)
_ORDERED = [dtype for dtype in ALL_DTYPES if not dtype.is_complex]
_DIMENSIONS = "the last size of the points is the rank of the result"


def _indices_pick_the_values(dim_position: int) -> Callable[[Results], None]:
    """Which of several equal elements PyTorch points at is an accident of its selection algorithm."""

    def check(results: Results) -> None:
        sample, (values, *rest), expected = results.sample, results.actual, results.expected[0]
        dim = sample.argument(dim_position, "dim", -1)
        in_order = sample.argument(dim_position + 2, "sorted", True)
        got, want = (x if in_order else x.sort(dim).values for x in (values, expected))
        results.assert_close(got, want, "the values")
        for indices in rest:
            x = sample.input
            kept = indices if indices.ndim == x.ndim else indices.unsqueeze(dim)
            results.assert_close(x.gather(dim, kept).view(values.shape), values, "what the indices pick")
            assert x.ndim == 0 or kept.sort(dim).values.diff(dim=dim).all(), "an index is repeated"

    return check


def _as_the_stable_sort(results: Results) -> None:
    """Without `stable`, PyTorch shuffles the equal elements of a long row. Ours must still be the stable order."""
    sample = results.sample
    dim, descending = sample.argument(0, "dim", -1), sample.argument(1, "descending", False)
    stable = sample.input.sort(stable=True, dim=dim, descending=descending)
    for actual, expected in zip(results.actual, stable[-len(results.actual) :], strict=True):
        results.assert_close(actual, expected)


_AFTER_K, _FIRST = _indices_pick_the_values(1), _indices_pick_the_values(0)


def _quantiles(name: str, lowering: Callable[..., Any]) -> OpCase:
    in_old_torch: dict[str, Any] = {"stage": "convert", "enabled_if": torch_version < "2.10"}
    return (
        OpCase(name, lowering, extremes=True)
        .xfail(reason="under autograd, this PyTorch needs plain sizes", mode="dynamic_backward", **in_old_torch)
        .xfail(
            reason="under autograd, this PyTorch reads the values of a `q` that is a tensor",
            mode=("backward", "double_backward"),
            matcher=lambda given: isinstance(given.args[0], torch.Tensor),
            **in_old_torch,
        )
    )


CASES = [
    OpCase("sort", ordering.sort, comparison=_as_the_stable_sort, extremes=True),
    OpCase("sort.ties", ordering.sort, samples=samples.stable_sorts, op=torch.sort, dtypes=_ORDERED),
    OpCase("argsort", ordering.argsort, comparison=_as_the_stable_sort, extremes=True),
    OpCase("msort", ordering.msort).xfail(
        reason="thousands of float16 values have ties, and PyTorch leaves open which of those gets which gradient",
        stage="mismatch",
        mode="backward",
        dtypes=[torch.float16],
        matcher=lambda given: given.input.numel() > 1000,
    ),
    OpCase("topk", ordering.topk, comparison=_AFTER_K, extremes=True),
    OpCase("topk.ties", ordering.topk, samples=samples.tied_topk, op=torch.topk, dtypes=_NUMBERS, comparison=_AFTER_K),
    OpCase("kthvalue", statistics.kthvalue, comparison=_AFTER_K, extremes=True),
    OpCase("median", statistics.median, extremes=True),
    OpCase("median.ties", statistics.median, samples=samples.tied_rows, op=torch.median, dtypes=_NUMBERS),
    OpCase("nanmedian", statistics.nanmedian, extremes=True),
    OpCase("nanmedian.ties", statistics.nanmedian, samples=samples.tied_rows, op=torch.nanmedian, dtypes=_NUMBERS),
    _quantiles("quantile", statistics.quantile),
    _quantiles("nanquantile", statistics.nanquantile),
    OpCase("mode", statistics.mode, comparison=_FIRST),
    OpCase("searchsorted", searching.searchsorted, extremes=True),
    OpCase("bucketize", searching.bucketize, extremes=True),
    OpCase(
        "bucketize.Scalar",
        searching.bucketize,
        samples=samples.scalar_buckets,
        op=aten.bucketize.Scalar,
        dtypes=_NUMBERS,
    ),
    OpCase("isin", searching.isin),
    OpCase("isin.ties", searching.isin, samples=samples.memberships, op=torch.isin, dtypes=_NUMBERS),
    OpCase("unique", unique.unique, unique.unique_slices),
    OpCase(
        "unique_dim", unique.unique_slices, samples=samples.repeated_rows, op=aten.unique_dim.default, dtypes=_ORDERED
    ),
    OpCase(
        "_unique", unique.unique_without_counts, samples=samples.tied_elements, op=aten._unique.default, dtypes=_ORDERED
    ),
    OpCase("unique_consecutive", unique.unique_consecutive, extremes=True),
    OpCase(
        "unique_dim_consecutive",
        unique.consecutive_slices,
        samples=samples.repeated_rows,
        op=aten.unique_dim_consecutive,
        dtypes=_ORDERED,
    ),
    OpCase("bincount", histograms.bincount),
    OpCase("histc", histograms.histc, extremes=True),
    OpCase("histc.edges", histograms.histc, samples=samples.on_the_edges, op=torch.histc, dtypes=FLOATS),
    OpCase("histogram", histograms.histogram),
    OpCase(
        "histogram.edges", histograms.histogram, samples=samples.ranged_histograms, op=torch.histogram, dtypes=_FULL
    ),
    OpCase("histogramdd", histograms.histogramdd, fixed_dims=_DIMENSIONS),
    *(
        OpCase(str(op), op, samples=clouds, op=op, dtypes=_FULL, fixed_dims=_DIMENSIONS)
        for op, clouds in [
            (aten.histogramdd.int_bins, samples.point_clouds_with_one_count),
            (aten._histogramdd_bin_edges.default, samples.point_clouds),
            (aten._histogramdd_from_bin_cts.default, samples.point_clouds),
            (aten._histogramdd_from_bin_tensors.default, samples.point_clouds_with_edges),
        ]
    ),
]
