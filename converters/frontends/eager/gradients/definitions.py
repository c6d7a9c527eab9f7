"""Composite ops whose own definitions need plain sizes or strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import OpOverload
from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.gradients import guards
from atenforge.converters.frontends.eager.gradients.composites import defines, defines_in_transforms
from atenforge.converters.frontends.eager.gradients.shapes import (
    broadcast,
    common_shape,
    is_same_shape,
    is_static,
    shape_of,
)
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import as_scalar, compute
from atenforge.converters.frontends.eager.values.tensors import Traced, actual_of
from atenforge.ops import aten, known

_WITHOUT_PRODUCTS = 2  # "donot_use_mm_for_euclid_dist"
_RESIZES = """upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d _upsample_bilinear2d_aa
    upsample_bicubic2d _upsample_bicubic2d_aa upsample_trilinear3d _upsample_lanczos2d_aa"""


@defines(aten.reshape.default)
def _reshape(trace: Trace, x: torch.Tensor, shape: Sequence[Any]) -> Any:
    """Autograd must take the result for a view or a copy as it does in eager, so the example's strides decide."""
    inner = internals.unwrapped(x)
    actual = actual_of(inner.variable) if type(inner) is Traced else inner
    sizes = [getattr(as_scalar(size), "example", size) for size in shape]
    with trace.paused():
        is_copy = actual is not None and actual.ndim == inner.ndim and None not in sizes and not _views(actual, sizes)
    if is_copy:
        return aten._unsafe_view.default(aten.clone.default(x, memory_format=torch.contiguous_format), shape)
    return aten.view.default(x, shape)


def _views(actual: torch.Tensor, sizes: Sequence[int]) -> bool:
    try:
        actual.view(sizes)
    except RuntimeError:
        return False
    return True


@defines(aten.resolve_conj.default, aten.resolve_neg.default)
def _resolve(trace: Trace, x: torch.Tensor) -> Any:
    """Only the example's value has the mark of a lazy conjugation or negation."""
    inner = internals.unwrapped(x)
    actual = actual_of(inner.variable) if type(inner) is Traced else None
    return x.clone() if actual is not None and (actual.is_conj() or actual.is_neg()) else NotImplemented


@defines(aten.broadcast_tensors.default)
def _broadcast_tensors(trace: Trace, tensors: Sequence[torch.Tensor]) -> Any:
    return NotImplemented if is_static(*tensors) else broadcast(*tensors)


@defines(aten.cosine_similarity.default)
def _cosine_similarity(trace: Trace, a: torch.Tensor, b: torch.Tensor, dim: int = 1, eps: float = 1e-8) -> Any:
    if is_static(a, b) or is_same_shape(shape_of(a), shape_of(b)):
        return NotImplemented
    return aten.cosine_similarity.default(*broadcast(a, b), dim, eps)


@defines(aten.take_along_dim.default)
def _take_along_dim(trace: Trace, x: torch.Tensor, indices: torch.Tensor, dim: int | None = None) -> Any:
    if is_static(x, indices) or (dim is not None and x.ndim != indices.ndim):
        return NotImplemented
    if dim is None:
        x, indices, dim = x.reshape(-1), indices.reshape(-1), 0
    shape = common_shape(shape_of(x), shape_of(indices))
    of_x, of_indices = list(shape), list(shape)
    of_x[dim], of_indices[dim] = shape_of(x)[dim], shape_of(indices)[dim]
    indices = torch.where(indices < 0, indices + of_x[dim], indices)
    return x.expand(of_x).gather(dim, indices.expand(of_indices))


@defines(aten.kron.default)
def _kron(trace: Trace, a: torch.Tensor, b: torch.Tensor) -> Any:
    if is_static(a, b):
        return NotImplemented
    rank = max(a.ndim, b.ndim)
    outer, inner = ([1] * (rank - x.ndim) + shape_of(x) for x in (a, b))
    product = a.reshape([n for size in outer for n in (size, 1)]) * b.reshape([n for size in inner for n in (1, size)])
    return product.reshape([m * n for m, n in zip(outer, inner, strict=True)])


@defines(aten.masked_select_backward.default)
def _masked_select_backward(trace: Trace, gradient: torch.Tensor, x: torch.Tensor, mask: torch.Tensor) -> Any:
    x, mask = broadcast(x, mask)
    return torch.zeros_like(x, dtype=gradient.dtype).masked_scatter(mask, gradient)


@defines(aten.diff.default)
def _diff(trace: Trace, x: torch.Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if is_static(x) or x.dtype == torch.bool or n < 1:
        return NotImplemented
    if prepend is not None or append is not None:
        x = torch.cat([part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(n):
        x = aten.slice.Tensor(x, dim, 1) - aten.slice.Tensor(x, dim, 0, -1)
    return x


@defines(aten.cdist.default)
def _cdist(trace: Trace, a: torch.Tensor, b: torch.Tensor, p: float = 2, mode: int | None = None) -> Any:
    """By default the number of rows chooses between two ways to the same result."""
    if is_static(a, b):
        return NotImplemented
    with guards.needing_equal_sizes():
        return internals.as_torch_defines(aten.cdist.default, a, b, p, mode or _WITHOUT_PRODUCTS)


def _resize(packet: Any) -> None:
    @defines(packet.vec)
    def by_sizes(trace: Trace, x: torch.Tensor, sizes: Sequence[Any] | None, *options: Any) -> Any:
        *corners, factors = options
        if (sizes is None) == (factors is None):
            return NotImplemented
        if sizes is None:
            sizes = [compute(int, n * factor) for n, factor in zip(shape_of(x)[2:], factors, strict=True)]
        return packet.default(x, sizes, *corners, *(factors or ()))


for _name in _RESIZES.split():
    if hasattr(aten, _name):
        _resize(getattr(aten, _name))


def _with_equal_sizes(op: OpOverload) -> None:
    @defines(op)
    def as_in_torch(trace: Trace, *args: Any, **kwargs: Any) -> Any:
        with guards.needing_equal_sizes():
            return internals.as_torch_defines(op, *args, **kwargs)


for _name in "bilinear cross inner logdet tensordot".split():
    _with_equal_sizes(getattr(aten, _name).default)
for _op in (aten.trapezoid.x, aten.trapz.x, aten.cumulative_trapezoid.x, aten.repeat_interleave.self_Tensor):
    _with_equal_sizes(_op)


def _placed(gradient: torch.Tensor, size: Any, dim: int, start: Any, step: Any) -> torch.Tensor:
    """Zeros, with the gradient's elements along `dim` at `start`, `start + step` and so on."""
    gradient = gradient.movedim(dim, -1)
    *shape, count = shape_of(gradient)
    if not known(step == 1):
        gradient = aten.constant_pad_nd.default(gradient.unsqueeze(-1), [0, step - 1]).reshape(*shape, count * step)
    return aten.constant_pad_nd.default(gradient, [start, size - start - count * step]).movedim(-1, dim)


@defines_in_transforms(aten.slice_backward.default)
def _slice_backward(gradient: torch.Tensor, sizes: Sequence[Any], dim: int, start: Any, end: Any, step: Any) -> Any:
    size, start = as_scalar(sizes[dim]), as_scalar(start)
    return _placed(
        gradient, size, dim, compute(min, compute(max, start + size * (start < 0), 0), size), as_scalar(step)
    )


@defines_in_transforms(aten.select_backward.default)
def _select_backward(gradient: torch.Tensor, sizes: Sequence[Any], dim: int, index: Any) -> Any:
    size, index = as_scalar(sizes[dim]), as_scalar(index)
    return _placed(gradient.unsqueeze(dim), size, dim, index + size * (index < 0), 1)
