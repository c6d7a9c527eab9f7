"""A convolution's gradients.

A convolution and the transposed one are each other's adjoints, so the input's gradient is the other of the two. The
weight's is a matrix product for each element of the kernel, between the result's gradient and what that element saw
of the input. One product of all the patches would hold the input once for each element of the kernel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from atenforge.ops import PROMOTE, Builder, Dim, Like, Tensor, aten, lowers, same
from atenforge.ops.nn.conv.convolution import conv, conv_transpose
from atenforge.ops.nn.conv.products import spread_sizes
from atenforge.ops.nn.conv.windows import Window, pad_ahead, sliding, volume

# A kernel with more elements is walked by a loop.
_MOST_UNROLLED = 49


@lowers(aten.convolution_backward.default, promotion=PROMOTE)
def convolution_backward(
    g: Builder,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: list[Dim] | None,
    stride: list[Dim],
    padding: list[Dim],
    dilation: list[Dim],
    transposed: bool,
    output_padding: list[Dim],
    groups: Dim,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    windows = sliding(weight.shape[2:], stride, dilation, padding)
    of_input = of_weight = of_bias = None
    if wanted[0] and (x.is_empty or gradient.is_empty):
        of_input = g.full(x.shape, 0, x.dtype)
    elif wanted[0] and transposed:
        # An output padding of a whole stride or more makes room for windows that the input does not have.
        of_input = _cropped(g, conv(g, gradient, weight, None, stride, padding, dilation, groups), None, x.shape[2:])
    elif wanted[0]:
        of_input = spread_to(g, gradient, weight, windows, groups, x.shape[2:])
    if wanted[1] and (x.is_empty or gradient.is_empty):
        of_weight = g.full(weight.shape, 0, x.dtype)
    elif wanted[1]:
        images, responses = (gradient, x) if transposed else (x, gradient)
        of_weight = g.reshape(_correlations(g, images, responses, windows, groups), weight.shape)
    if wanted[2]:
        of_bias = g.sum(gradient, [0, *range(2, x.rank)])
    return [of_input, of_weight, of_bias]


def spread_to(
    g: Builder, x: Tensor, weight: Tensor, windows: Sequence[Window], groups: Dim, sizes: Sequence[Dim]
) -> Tensor:
    """The transposed convolution whose result has `sizes`, which a stride leaves open."""
    strides, dilations, paddings = ([getattr(w, name) for w in windows] for name in ("stride", "dilation", "before"))
    covered = spread_sizes(x, windows, [0] * len(windows))
    extras = [0 if same(w.stride, 1) else size - part for w, size, part in zip(windows, sizes, covered, strict=True)]
    if all(isinstance(size, int) and size >= 0 for size in (*extras, *paddings)):
        return _cropped(
            g, conv_transpose(g, x, weight, None, strides, paddings, extras, groups, dilations), None, sizes
        )
    # Paddings are attributes, so it makes the largest result that any size could need.
    whole = conv_transpose(g, x, weight, None, strides, [0], [int(s) - 1 for s in strides], groups, dilations)
    return _cropped(g, whole, paddings, sizes)


def _cropped(g: Builder, x: Tensor, starts: Sequence[Dim] | None, sizes: Sequence[Dim]) -> Tensor:
    windows = [Window(1)] * len(sizes)
    return _seen(g, x, windows, starts or [0] * len(sizes), sizes)


def _seen(g: Builder, x: Tensor, windows: Sequence[Window], starts: Sequence[Dim], counts: Sequence[Dim]) -> Tensor:
    """Along each of the trailing axes, `count` elements from `start` on, a stride apart."""
    shape = [*x.shape[:2], *counts]
    if all(map(same, x.shape, shape)):
        return x
    ends = [start + count * w.stride for start, count, w in zip(starts, counts, windows, strict=True)]
    return g.op.Slice(x, starts, ends, list(range(2, x.rank)), [w.stride for w in windows], out=Like(x.dtype, shape))


def _correlations(g: Builder, images: Tensor, responses: Tensor, windows: Sequence[Window], groups: Dim) -> Tensor:
    """[groups, filters, channels, kernel elements]: each filter's responses times what it saw, summed over places."""
    counts = responses.shape[2:]
    places = responses.shape[0] * math.prod(counts)
    images, windows = pad_ahead(g, g.transpose(images, 0, 1), windows)
    rows = g.reshape(g.transpose(responses, 0, 1), [groups, responses.shape[1] // groups, places])

    def at(element: Dim) -> list[Tensor]:
        starts = [element // volume(windows[i + 1 :]) % w.kernel * w.dilation for i, w in enumerate(windows)]
        seen = g.reshape(_seen(g, images, windows, starts, counts), [groups, images.shape[0] // groups, places])
        return [rows @ g.transpose(seen)]

    elements = volume(windows)
    if isinstance(elements, int) and elements <= _MOST_UNROLLED:
        return g.stack([at(element)[0] for element in range(elements)], -1)
    return g.movedim(g.loop(at, [], count=elements)[0], 0, -1)
