"""The layers, each a Hypothesis strategy for calls. Every draw shrinks towards a small, plain call."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from hypothesis import strategies as st
from torch.nn import functional

Shape = Sequence[int]
_LARGEST_SIDE = 300
# These keep a call within about a tenth of a second.
_MOST_ELEMENTS = 2**20
_MOST_PRODUCTS = 2**29
# A size is a share of its range, so that it keeps its meaning while the sizes before it shrink. Unlike `integers`,
# this favours no small values.
_STEPS = 2048
_SHARES = st.sampled_from(range(_STEPS))


@dataclasses.dataclass(frozen=True)
class Call:
    """`function(*tensors, *args, **kwargs)`, for random tensors of these shapes."""

    function: Callable[..., Any]
    shapes: Sequence[Shape]
    args: Sequence[Any] = ()
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    # It adds many terms, so its error follows the result's magnitude and not each element's.
    sums: bool = False
    # It is elementwise, and its result jumps at a threshold.
    jumps: bool = False


Layer = Callable[[st.DrawFn], Call]


def _up_to(draw: st.DrawFn, high: int, low: int = 1) -> int:
    return low + draw(_SHARES) * (max(high - low, 0) + 1) // _STEPS


def _shape(draw: st.DrawFn, limits: Sequence[int], low: int = 1, elements: int = _MOST_ELEMENTS) -> list[int]:
    sizes: list[int] = []
    for limit in reversed(limits):
        sizes.insert(0, _up_to(draw, min(limit, elements // math.prod(sizes)), low if len(sizes) < 2 else 1))
    return sizes


def _images(draw: st.DrawFn, low: int = 1, elements: int = _MOST_ELEMENTS) -> list[int]:
    return _shape(draw, [4, 67, _LARGEST_SIDE, _LARGEST_SIDE], low, elements)


def _any_rank(draw: st.DrawFn, low: int = 1) -> list[int]:
    return _shape(draw, [5, 19, 37, 67, _LARGEST_SIDE][-_up_to(draw, 5, low) :])


def _dim(draw: st.DrawFn, shape: Shape) -> int:
    return draw(st.integers(-len(shape), len(shape) - 1))


def _window(draw: st.DrawFn, images: Shape, largest: int) -> tuple[list[int], list[int], list[int]]:
    """A kernel that fits, a stride and a padding."""
    kernel = [_up_to(draw, min(largest, side)) for side in images[2:]]
    return kernel, [_up_to(draw, 3) for _ in kernel], [_up_to(draw, size // 2, 0) for size in kernel]


def conv2d(draw: st.DrawFn) -> Call:
    images = _images(draw)
    kernel, stride, padding = _window(draw, images, 7)
    filters = _up_to(
        draw, min(67, _MOST_PRODUCTS // math.prod(images + kernel), 4 * _MOST_ELEMENTS // math.prod(images))
    )
    bias = [[filters]] * draw(st.booleans())
    shapes = [images, [filters, images[1], *kernel], *bias]
    return Call(functional.conv2d, shapes, kwargs={"stride": stride, "padding": padding}, sums=True)


def depthwise_conv2d(draw: st.DrawFn) -> Call:
    images = _images(draw)
    kernel, stride, padding = _window(draw, images, 7)
    filters = images[1] * _up_to(draw, 2)
    options = {"stride": stride, "padding": padding, "groups": images[1]}
    return Call(functional.conv2d, [images, [filters, 1, *kernel], [filters]], kwargs=options, sums=True)


def addmm(draw: st.DrawFn) -> Call:
    rows, inner, columns = _up_to(draw, _LARGEST_SIDE), _up_to(draw, 1280), _up_to(draw, 1000)
    bias = draw(st.sampled_from([[columns], [1, columns], [rows, 1], [rows, columns]]))
    factors = {name: draw(st.sampled_from([1, 0.5, -2.1])) for name in ("beta", "alpha")}
    return Call(torch.addmm, [bias, [rows, inner], [inner, columns]], kwargs=factors, sums=True)


def max_pool2d(draw: st.DrawFn) -> Call:
    images = _images(draw)
    return Call(functional.max_pool2d, [images], _window(draw, images, 5), {"ceil_mode": draw(st.booleans())})


def _adaptive_pool(function: Callable[..., Any], draw: st.DrawFn) -> Call:
    images = _images(draw)
    return Call(function, [images], [[_up_to(draw, min(side, 14)) for side in images[2:]]])


def upsample_nearest2d(draw: st.DrawFn) -> Call:
    images = _images(draw, elements=_MOST_ELEMENTS // 4)
    scales = {"scale_factor": [draw(st.sampled_from([2.0, 1.0, 1.5, 3.0])) for _ in range(2)]}
    options = scales if draw(st.booleans()) else {"size": [_up_to(draw, 2 * side) for side in images[2:]]}
    return Call(functional.interpolate, [images], kwargs=options)


def reflection_pad2d(draw: st.DrawFn) -> Call:
    images = _images(draw, low=2)
    widths = [_up_to(draw, min(side - 1, 9), 0) for side in (images[3], images[3], images[2], images[2])]
    return Call(functional.pad, [images], [widths, "reflect"])


def _broadcasting(function: Callable[..., Any], draw: st.DrawFn) -> Call:
    full = _any_rank(draw)
    a, b = ([1 if draw(st.integers(0, 2)) == 2 else size for size in full] for _ in range(2))
    operands = [a, b[_up_to(draw, len(b), 0) :]]
    return Call(function, operands[::-1] if draw(st.booleans()) else operands)


def transpose(draw: st.DrawFn) -> Call:
    shape = _any_rank(draw, 2)
    return Call(torch.transpose, [shape], [_dim(draw, shape), _dim(draw, shape)])


def _regrouping(function: Callable[..., Any], draw: st.DrawFn) -> Call:
    shape = _any_rank(draw, 2)
    sizes, cut = draw(st.permutations(shape)), _up_to(draw, len(shape))
    return Call(function, [shape], [[-1 if draw(st.booleans()) else math.prod(sizes[:cut]), *sizes[cut:]]])


def _view(x: torch.Tensor, shape: Shape) -> torch.Tensor:
    return x.view(shape)


def _cat(*tensors: torch.Tensor, dim: int) -> torch.Tensor:
    return torch.cat(tensors, dim)


def cat(draw: st.DrawFn) -> Call:
    images, dim = _images(draw, elements=_MOST_ELEMENTS // 4), draw(st.sampled_from([1, 0, 2, 3]))
    others = [[*images[:dim], _up_to(draw, 2 * images[dim]), *images[dim + 1 :]] for _ in range(_up_to(draw, 3))]
    return Call(_cat, [images, *others], kwargs={"dim": dim})


def chunk(draw: st.DrawFn) -> Call:
    return Call(torch.chunk, [_images(draw)], [_up_to(draw, 5, 2), draw(st.sampled_from([1, 0, 2, 3]))])


def mean(draw: st.DrawFn) -> Call:
    shape = _any_rank(draw, 2)
    dims = draw(st.lists(st.sampled_from(range(len(shape))), min_size=2, unique=True))
    return Call(torch.mean, [shape], [dims, draw(st.booleans())])


def _along_a_dim(function: Callable[..., Any], draw: st.DrawFn) -> Call:
    shape = _any_rank(draw)
    return Call(function, [shape], [_dim(draw, shape)])


def _elementwise(function: Callable[..., Any], args: Sequence[float], draw: st.DrawFn, **kwargs: Any) -> Call:
    jumps = function in (functional.hardshrink, _hardshrink_, functional.threshold)
    return Call(function, [_images(draw)], args, kwargs, jumps=jumps)


def _hardshrink_(x: torch.Tensor, bound: float) -> torch.Tensor:
    """PyTorch has no in-place twin of it."""
    return x.copy_(functional.hardshrink(x, bound))


# The thresholds are no float16 numbers, so rounding takes some inputs across them.
_WITH_INPLACE_FLAG: dict[str, Sequence[float]] = {
    **dict.fromkeys(["relu", "relu6", "leaky_relu", "elu", "silu", "hardsigmoid", "hardswish"], ()),
    "hardtanh": (-0.7, 1.3),
    "threshold": (0.3, -2.0),
}
_ELEMENTWISE: dict[str, tuple[Callable[..., Any], Sequence[float]]] = {
    **{name: (getattr(torch, name), ()) for name in ("sigmoid", "sigmoid_", "tanh", "tanh_")},
    "gelu": (functional.gelu, ()),
    "hardshrink": (functional.hardshrink, (0.7,)),
    "hardshrink_": (_hardshrink_, (0.7,)),
    "copy": (torch.clone, ()),
}
LAYERS: dict[str, Layer] = {
    **{layer.__name__: layer for layer in (conv2d, depthwise_conv2d, addmm, max_pool2d, upsample_nearest2d)},
    **{layer.__name__: layer for layer in (reflection_pad2d, transpose, cat, chunk, mean)},
    "adaptive_avg_pool2d": functools.partial(_adaptive_pool, functional.adaptive_avg_pool2d),
    "adaptive_max_pool2d": functools.partial(_adaptive_pool, functional.adaptive_max_pool2d),
    **{name: functools.partial(_broadcasting, getattr(torch, name)) for name in ("add", "sub", "mul", "div")},
    "view": functools.partial(_regrouping, _view),
    "reshape": functools.partial(_regrouping, torch.reshape),
    **{name: functools.partial(_along_a_dim, getattr(torch, name)) for name in ("softmax", "log_softmax")},
    **{name: functools.partial(_elementwise, *call) for name, call in _ELEMENTWISE.items()},
    **{
        name + "_" * inplace: functools.partial(_elementwise, getattr(functional, name), args, inplace=inplace)
        for name, args in _WITH_INPLACE_FLAG.items()
        for inplace in (False, True)
    },
}
