"""The overloads behind `F.interpolate`. Each takes sizes with a scale for each axis or, as `.vec`, one or the other."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from atenforge.ops import Builder, Dim, Number, Tensor, lowers
from atenforge.ops.nn.upsample import filters
from atenforge.ops.nn.upsample.areas import inter_area
from atenforge.ops.nn.upsample.axes import Axis, scaled_size
from atenforge.ops.nn.upsample.nearest import nearest

# Whether each takes the pixel whose centre is nearest.
NEAREST = {
    "aten::upsample_nearest1d": False,
    "aten::upsample_nearest2d": False,
    "aten::upsample_nearest3d": False,
    "aten::_upsample_nearest_exact1d": True,
    "aten::_upsample_nearest_exact2d": True,
    "aten::_upsample_nearest_exact3d": True,
}
FILTERED = {
    "aten::upsample_linear1d": filters.LINEAR,
    "aten::upsample_bilinear2d": filters.LINEAR,
    "aten::upsample_trilinear3d": filters.LINEAR,
    "aten::upsample_bicubic2d": filters.CUBIC,
    "aten::_upsample_bilinear2d_aa": filters.ANTIALIASED_LINEAR,
    "aten::_upsample_bicubic2d_aa": filters.ANTIALIASED_CUBIC,
    "aten::_upsample_lanczos2d_aa": filters.ANTIALIASED_LANCZOS,
}


def _upsample_nearest(g: Builder, x: Tensor, counts: list[Dim] | None, *scales: Any, exact: bool) -> Tensor:
    return nearest(g, x, resized_axes(g, x.shape[2:], counts, scales), exact=exact)


def _upsample_filtered(
    g: Builder, x: Tensor, counts: list[Dim] | None, align_corners: bool, *scales: Any, kernel: filters.Filter
) -> Tensor:
    return filters.filtered(g, x, resized_axes(g, x.shape[2:], counts, scales, align_corners), kernel=kernel)


@lowers("aten::_upsample_inter_area2d", "aten::_upsample_inter_area2d.vec")
def upsample_inter_area(g: Builder, x: Tensor, counts: list[Dim] | None, *scales: Any) -> Tensor:
    return inter_area(g, x, resized_axes(g, x.shape[2:], counts, scales))


def resized_axes(
    g: Builder, sizes: Sequence[Dim], counts: Sequence[Dim] | None, given: Sequence[Any], align_corners: bool = False
) -> list[Axis]:
    per_axis = given if len(given) == len(sizes) else [None] * len(sizes)
    scales: Sequence[Any] = given[0] if isinstance(given[0], list) else per_axis
    counts = counts or [scaled_size(g, size, scale) for size, scale in zip(sizes, scales, strict=True)]
    return [
        Axis(dim, size, count, scale if isinstance(scale, Number) or (scale or 0) > 0 else None, align_corners)
        for dim, size, count, scale in zip(range(-len(sizes), 0), sizes, counts, scales, strict=True)
    ]


def _register(name: str, function: Callable[..., Tensor], **options: Any) -> None:
    lowering = functools.update_wrapper(functools.partial(function, **options), function)
    lowers(name, name + ".vec")(lowering)


for _name, _exact in NEAREST.items():
    _register(_name, _upsample_nearest, exact=_exact)
for _name, _kernel in FILTERED.items():
    _register(_name, _upsample_filtered, kernel=_kernel)
