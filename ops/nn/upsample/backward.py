"""The gradients of `F.interpolate`: along each axis, the adjoint of the filter."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Tensor, known, lowers, opmath
from atenforge.ops.nn.upsample import filters
from atenforge.ops.nn.upsample.axes import Axis
from atenforge.ops.nn.upsample.interpolate import FILTERED, NEAREST, resized_axes
from atenforge.ops.nn.upsample.nearest import sources_of
from atenforge.ops.reduction.adjoints import filter_adjoint

# At these scales no position is rounded, so each element is repeated alike.
_EXACT_STEPS = (1, 2, 4, 8, 16, 32)


def _nearest_backward(
    g: Builder, gradient: Tensor, counts: list[Dim], shape: list[Dim], *scales: Any, exact: bool
) -> Tensor:
    """At every size, PyTorch picks the elements as its forward kernel for small images does."""
    wide = gradient.to(opmath(gradient.dtype))
    for axis in resized_axes(g, shape[2:], gradient.shape[2:], scales):
        if axis.follows_sizes and (scale := axis.exact_scale) in _EXACT_STEPS:
            wide = g.sum(g.unflatten(wide, axis.dim, [axis.size, int(scale)]), axis.dim)
            continue
        sources = sources_of(g, axis, torch.float32, g.tensor(True), exact)
        wide = filter_adjoint(g, wide, axis.dim, axis.size, g.unsqueeze(sources, 0), None)
    return g.reshape(wide, shape).to(gradient.dtype)


def _filtered_backward(
    g: Builder,
    gradient: Tensor,
    counts: list[Dim],
    shape: list[Dim],
    align_corners: bool,
    *scales: Any,
    kernel: filters.Filter,
) -> Tensor:
    wide = gradient.to(opmath(gradient.dtype))
    axes = resized_axes(g, shape[2:], gradient.shape[2:], scales, align_corners)
    for axis in axes:
        if axis.follows_sizes and known(axis.count == axis.size):
            continue
        taps, weights = filters.taps_and_weights(g, axis, kernel, wide.dtype)
        if not (axis.follows_sizes or kernel.antialias):
            # Whatever the scales, the linear kernel copies an axis whose size stays, and the cubic one such an image.
            copied = _keep_sizes(g, [axis] if kernel is filters.LINEAR else axes)
            is_first = g.positions(taps, 0) == 0
            taps = g.where(copied, g.where(is_first, g.positions(taps, 1), axis.size), taps)
            weights = g.where(copied, 1, weights)
        wide = filter_adjoint(g, wide, axis.dim, axis.size, taps, weights)
    return g.reshape(wide, shape).to(gradient.dtype)


def _keep_sizes(g: Builder, axes: list[Axis]) -> Tensor:
    return g.all(g.vector([axis.count for axis in axes]) == g.vector([axis.size for axis in axes]))


def _register(name: str, function: Callable[..., Tensor], **options: Any) -> None:
    lowers(f"{name}_backward")(functools.update_wrapper(functools.partial(function, **options), function))


for _name, _exact in NEAREST.items():
    _register(_name, _nearest_backward, exact=_exact)
for _name, _kernel in FILTERED.items():
    _register(_name, _filtered_backward, kernel=_kernel)
