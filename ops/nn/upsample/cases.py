from __future__ import annotations

import functools
from typing import Any

import torch

from atenforge.conformance import OpCase, torch_version
from atenforge.conformance.spec.gates import ALWAYS
from atenforge.ops import FLOATS, aten
from atenforge.ops.nn.upsample import grids, interpolate, samples

_HALVES = "PyTorch rounds the positions, the weights or the partial sums to half precision"
_POSITIONS = "positions are rounded to float32, in PyTorch from a step and in Resize from its reciprocal"
_INTERPOLATED = [name for name in (*interpolate.NEAREST, *interpolate.FILTERED) if not name.endswith("_aa")]


def _call(name: str, overload: str, *args: Any) -> Any:
    """Looks the op up when it is called, since not every torch has it."""
    return getattr(getattr(aten, name), overload)(*args)


def _overload_case(full_name: str, overload: str) -> OpCase:
    name = full_name.removeprefix("aten::")
    rank, filtered = int(name.removesuffix("_aa")[-2]), full_name in interpolate.FILTERED
    calls = samples.sizes_or_scales if overload == "vec" else samples.sizes_with_scales
    return OpCase(
        f"{name}.{overload}",
        f"{full_name}.{overload}",
        samples=functools.partial(calls, rank=rank, filtered=filtered),
        op=functools.partial(_call, name, overload),
        dtypes=(torch.float32, torch.float64, *[torch.uint8] * (rank == 2 or not filtered)),
        resize=samples.wider_than_one if filtered and rank == 2 else None,
        comparison=samples.zero_beyond_the_input if name.endswith("_aa") else None,
        enabled_if=torch_version >= "2.13" if "lanczos" in name else ALWAYS,
    ).differentiated()


CASES = [
    OpCase("nn.functional.interpolate", *(f"{name}.vec" for name in _INTERPOLATED))
    .judged_in_float64(reason=_HALVES)
    .judged_in_float64(dtypes=[torch.float32], variant="trilinear", reason=_POSITIONS)
    .tolerance({torch.float32: (1.3e-6, 2e-6)}, of_scale=True, variant="bicubic", reason=_POSITIONS),
    OpCase("nn.functional.upsample_bilinear", aten.upsample_bilinear2d.vec).judged_in_float64(reason=_HALVES),
    OpCase("nn.functional.upsample_nearest", *(f"aten::upsample_nearest{rank}d.vec" for rank in (1, 2, 3))),
    OpCase(
        "_upsample_bilinear2d_aa",
        aten._upsample_bilinear2d_aa.default,
        resize=samples.wider_than_one,
        comparison=samples.zero_beyond_the_input,
    ).tolerance({torch.float32: (1.3e-6, 4e-6)}, of_scale=True, reason=_POSITIONS),
    *(
        _overload_case(name, overload)
        for name in (*interpolate.NEAREST, *interpolate.FILTERED)
        for overload in ("default", "vec")
    ),
    *(
        OpCase(
            f"_upsample_inter_area2d.{overload}",
            interpolate.upsample_inter_area,
            samples=drawn,
            op=functools.partial(_call, "_upsample_inter_area2d", overload),
            dtypes=[torch.float32, torch.float64, torch.uint8],
            enabled_if=torch_version >= "2.16",
        )
        for overload, drawn in (
            ("default", samples.areas),
            ("vec", functools.partial(samples.sizes_or_scales, rank=2, filtered=False)),
        )
    ),
    OpCase("nn.functional.grid_sample", grids.grid_sample).judged_in_float64(reason=_HALVES),
    OpCase("grid_sampler_2d", grids.grid_sample).judged_in_float64(reason=_HALVES),
    OpCase("grid_sampler_3d", grids.grid_sample)
    .judged_in_float64(reason=_HALVES)
    .skip(
        device="reference",
        matcher=lambda given: given.input.shape[1] * given.args[0].numel() > 10_000,
        reason="the evaluator loops over the points in Python, for up to an hour a sample",
    ),
    OpCase("grid_sampler", grids.grid_sample, samples=samples.far_points, op=aten.grid_sampler.default, dtypes=FLOATS)
    .judged_in_float64(reason=_HALVES)
    .differentiated(),
    OpCase(
        "affine_grid_generator",
        grids.affine_grid,
        samples=samples.affine_maps,
        op=aten.affine_grid_generator.default,
        dtypes=(torch.float32, torch.float64),
    ).differentiated(),
]
