from __future__ import annotations

import torch

from atenforge.conformance import OpCase, Sample, torch_version
from atenforge.conformance.spec.costs import Cost
from atenforge.ops import FLOATS, aten
from atenforge.ops.reduction import (
    calculus,
    equality,
    extremes,
    hashing,
    moments,
    norms,
    samples,
    scans,
    segments,
    sums,
)

_PLAIN_SIZES = "PyTorch's definition, which autograd follows, takes plain sizes"
_FULL = (torch.float32, torch.float64)
_INEXACT = (*FLOATS, torch.complex64)

_STEPWISE = "PyTorch rounds each intermediate to half precision"


def _with_distinct_coordinates(sample: Sample) -> Sample:
    """Resizing repeats elements, and two points at one coordinate have no slope between them."""
    y, *axes = sample.tensors
    return sample.with_tensors([y, *(torch.arange(1, len(x) + 1).cumsum(0).to(x.dtype) for x in axes)])


def _with_segments_that_fit(sample: Sample) -> Sample | None:
    """PyTorch reads out of bounds if the segments reach past the data."""
    x, cuts = sample.tensors
    axis, size = cuts.ndim - 1, x.shape[cuts.ndim - 1]
    if cuts.shape[:axis] != x.shape[:axis] or cuts.shape[-1] == 0:
        return None
    if "offsets" in sample.kwargs:
        return sample.with_tensors([x, cuts.sort().values.clamp(max=size)])
    ends = cuts.cumsum(-1).clamp(max=size)
    ends[..., -1] = size
    return sample.with_tensors([x, ends.diff(prepend=torch.zeros_like(ends[..., :1])).to(cuts.dtype)])


CASES = [
    OpCase("sum", sums.sum_),
    OpCase("mean", sums.mean),
    OpCase("amax", extremes.amax),
    OpCase("amin", extremes.amin),
    OpCase("aminmax", extremes.aminmax, extremes=True),
    OpCase("max.reduction_no_dim", extremes.amax, extremes=True),
    OpCase("min.reduction_no_dim", extremes.amin, extremes=True),
    OpCase("max.reduction_with_dim", extremes.max_with_index, extremes=True),
    OpCase("min.reduction_with_dim", extremes.min_with_index, extremes=True),
    OpCase("argmax", extremes.argmax),
    OpCase("argmin", extremes.argmin),
    OpCase("any", extremes.any_),
    OpCase("all", extremes.all_),
    OpCase("_is_any_true", extremes.any_, opinfo="t", op=aten._is_any_true.default, dtypes=[torch.bool]),
    OpCase("_is_all_true", extremes.all_, opinfo="t", op=aten._is_all_true.default, dtypes=[torch.bool]),
    OpCase("var", moments.var),
    OpCase("std", moments.std),
    OpCase("var_mean", moments.var_mean),
    OpCase("std_mean", moments.std_mean),
    *(
        OpCase(
            f"{name}.positional",
            f"aten::{name}",
            f"aten::{name}.dim",
            samples=samples.unbiased_or_not,
            op=getattr(torch, name),
            dtypes=_INEXACT,
        )
        for name in ("var", "std", "var_mean", "std_mean")
    ),
    OpCase("cumsum", scans.cumsum, extremes=True),
    OpCase("cumprod", scans.cumprod, extremes=True),
    OpCase("cummax", scans.cummax, extremes=True),
    OpCase("cummin", scans.cummin, extremes=True),
    OpCase("logcumsumexp", scans.logcumsumexp, extremes=True),
    *(
        OpCase(
            f"{name}.long",
            getattr(scans, name),
            samples=samples.long_rows,
            op=getattr(torch, name),
            dtypes=[torch.float32],
        )
        for name in ("cumsum", "cumprod", "cummax", "cummin", "logcumsumexp")
    ),
    *(
        OpCase(f"{name}.long", lowering, samples=samples.long_columns, op=getattr(torch, name), dtypes=[torch.float32])
        for name, lowering in (("sum", sums.sum_), ("mean", sums.mean), ("var", aten.var.dim))
    ),
    OpCase(
        "cumprod.regrouped",
        scans.cumprod,
        samples=samples.products_that_regrouping_breaks,
        op=torch.cumprod,
        dtypes=_FULL,
    ),
    OpCase(
        "logcumsumexp.far_apart", scans.logcumsumexp, samples=samples.far_apart, op=torch.logcumsumexp, dtypes=_FULL
    ),
    OpCase("nansum", sums.nansum).judged_in_float64(reason=_STEPWISE),
    OpCase("nanmean", sums.nanmean).judged_in_float64(reason=_STEPWISE),
    OpCase("count_nonzero", sums.count_nonzero),
    OpCase("prod", sums.prod)
    .judged_in_float64(reason=_STEPWISE)
    .judged_in_float64(
        dtypes=[torch.float32],
        mode="numerics",
        reason="a partial product of PyTorch's underflows, and zero times infinity is NaN",
    ),
    OpCase("logsumexp", sums.logsumexp, extremes=True).judged_in_float64(reason=_STEPWISE),
    OpCase("special.logsumexp", sums.logsumexp, opinfo="logsumexp", op=torch.special.logsumexp).judged_in_float64(
        reason=_STEPWISE
    ),
    OpCase("trace", sums.trace).xfail(
        reason=_PLAIN_SIZES, stage="convert", mode="dynamic_backward", enabled_if=torch_version < "2.10"
    ),
    OpCase("sum_to_size", sums.sum_to_size),
    OpCase("cov", moments.cov)
    .judged_in_float64(reason=_STEPWISE)
    .gradient_fixes_sizes(_PLAIN_SIZES)
    .tolerance(
        {torch.float64: (1e-7, 1e-7)},
        matcher=lambda given: any(x.dtype == torch.float32 for x in given.tensors),
        reason="both sum float32 weights in float32, in different orders",
    ),
    OpCase("corrcoef", moments.corrcoef).judged_in_float64(reason=_STEPWISE).gradient_fixes_sizes(_PLAIN_SIZES),
    OpCase("linalg.vector_norm", norms.vector_norm),
    OpCase("norm", norms.vector_norm, variant="", extremes=True),
    OpCase("norm.fro", norms.vector_norm),
    OpCase("norm.inf", norms.vector_norm, extremes=True),
    OpCase("aten.norm", norms.vector_norm, samples=samples.norms, op=aten.norm, dtypes=FLOATS),
    OpCase(
        "frobenius_norm", norms.frobenius_norm, samples=samples.matrix_dims, op=aten.frobenius_norm.dim, dtypes=_INEXACT
    ),
    OpCase("dist", norms.dist),
    OpCase("renorm", norms.renorm),
    OpCase("equal", equality.equal),
    OpCase("allclose", equality.allclose, extremes=True),
    OpCase("trapezoid", calculus.trapezoid, calculus.uniform_trapezoid).judged_in_float64(reason=_STEPWISE),
    OpCase("trapz", calculus.trapezoid, calculus.uniform_trapezoid).judged_in_float64(reason=_STEPWISE),
    OpCase(
        "cumulative_trapezoid", calculus.cumulative_trapezoid, calculus.uniform_cumulative_trapezoid
    ).judged_in_float64(reason=_STEPWISE),
    OpCase("gradient", calculus.gradient, resize=_with_distinct_coordinates)
    .judged_in_float64(reason=_STEPWISE)
    .gradient_fixes_sizes(_PLAIN_SIZES)
    .xfail(
        reason="a file has no devices, so tensors on two of them are taken together",
        stage="mismatch",
        mode="errors",
        matcher=lambda sample: any(x.is_meta for x in sample.tensors),
    ),
    OpCase(
        "gradient.spacings",
        calculus.gradient,
        samples=samples.spacings,
        op=torch.gradient,
        dtypes=[*_FULL, torch.int32],
        resize=_with_distinct_coordinates,
    ),
    OpCase("_segment_reduce", segments.segment_reduce, extremes=True, resize=_with_segments_that_fit).judged_in_float64(
        reason=_STEPWISE
    ),
    OpCase(
        "_segment_reduce.no_initial",
        segments.segment_reduce,
        samples=samples.segments,
        op=aten.segment_reduce.default,
        dtypes=_FULL,
        resize=_with_segments_that_fit,
    ),
    OpCase("hash_tensor", hashing.hash_tensor).xfail(
        reason="ONNX can't read the sign or the payload of a NaN, so the run fails",
        stage="run",
        matcher=lambda sample: sample.input.isnan().any(),
    ),
    OpCase(
        "hash_tensor.boundaries",
        hashing.hash_tensor,
        samples=samples.float_boundaries,
        op=torch.hash_tensor,
        dtypes=FLOATS,
    ),
]

COSTS = [
    Cost(
        "cumprod",
        1800,
        "100,000 elements, some over 1, whose product passes 1e154 or 1e-154",
        lambda x: x.cumprod(0),
        lambda: [2 * torch.rand(10**5)],
    ),
]
