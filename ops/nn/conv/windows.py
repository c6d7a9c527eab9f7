"""Windows that slide along the trailing axes of a tensor."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, TypeVar

from atenforge.ops import Builder, Dim, Tensor
from atenforge.ops.core.arguments import below, reject_if

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True, eq=False)
class Window:
    """How a window slides along one axis, which has `before` and `after` elements of padding."""

    kernel: Dim
    stride: Dim = 1
    dilation: Dim = 1
    before: Dim = 0
    after: Dim = 0

    @property
    def extent(self) -> Dim:
        return (self.kernel - 1) * self.dilation + 1

    def count(self, size: Dim) -> Dim:
        """How many windows fit on an axis of this size."""
        return (size + self.before + self.after - self.extent + self.stride) // self.stride

    def starts(self, g: Builder, size: Dim) -> Tensor:
        """Where each window starts. The padding in front has negative positions."""
        return g.arange(self.count(size)) * self.stride - self.before

    def taps(self, g: Builder, size: Dim) -> Tensor:
        """[kernel, count]: the position of each element of each window."""
        return g.unsqueeze(g.arange(self.kernel) * self.dilation, 1) + self.starts(g, size)


def per_axis(values: Sequence[Item], rank: int) -> list[Item]:
    """A single value stands for every axis."""
    return list(values) * rank if len(values) == 1 else list(values)


def sliding(
    kernel: Sequence[Dim],
    stride: Sequence[Dim],
    dilation: Sequence[Dim],
    before: Sequence[Dim],
    after: Sequence[Dim] | None = None,
) -> list[Window]:
    columns = (per_axis(values, len(kernel)) for values in (stride, dilation, before, after or before))
    return [Window(*row) for row in zip(kernel, *columns, strict=True)]


def check_steps(windows: Sequence[Window]) -> None:
    reject_if(
        any(below(step, 1) for w in windows for step in (w.stride, w.dilation)),
        "a stride or dilation that is not positive",
    )
    reject_if(any(below(w.before, 0) for w in windows), "negative padding")


def counts(x: Tensor, windows: Sequence[Window]) -> list[Dim]:
    return [window.count(size) for window, size in zip(windows, x.shape[-len(windows) :], strict=True)]


def onnx_attributes(windows: Sequence[Window]) -> dict[str, Any]:
    return {
        "strides": [w.stride for w in windows],
        "dilations": [w.dilation for w in windows],
        "pads": [w.before for w in windows] + [w.after for w in windows],
    }


def pad_ahead(g: Builder, x: Tensor, windows: Sequence[Window], value: float = 0) -> tuple[Tensor, list[Window]]:
    """`x` with the padding put in, and the same windows over that."""
    padded = g.pad(x, {dim: (w.before, w.after) for dim, w in enumerate(windows, -len(windows))}, value)
    return padded, [Window(w.kernel, w.stride, w.dilation) for w in windows]


def patches(g: Builder, x: Tensor, windows: Sequence[Window]) -> Tensor:
    """[N, C, *sizes] to [N, C, *kernel, *counts], reading zeros in the padding."""
    x, windows = pad_ahead(g, x, windows)
    for dim, window in reversed(list(enumerate(windows, 2))):
        x = g.take(x, dim, window.taps(g, x.shape[dim]))
    return g.permute(x, [0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)])


def overlap_add(g: Builder, x: Tensor, windows: Sequence[Window], sizes: Sequence[Dim]) -> Tensor:
    """[N, C, *kernel, *counts] to [N, C, *sizes]: the adjoint of `patches`."""
    rank = len(windows)
    x = g.permute(x, [0, 1, *(dim for i in range(2, 2 + rank) for dim in (i, i + rank))])
    for dim, (window, size) in enumerate(zip(windows, sizes, strict=True), 2):
        kernel, count = x.shape[dim : dim + 2]
        tap = g.unsqueeze(g.arange(kernel), 1)
        # The window that has this tap at this position, if any, starts at `start` in the padded axis.
        start = g.arange(size) + window.before - tap * window.dilation
        number = g.op.Div(start, window.stride)
        exists = (start >= 0) & (number * window.stride == start) & (number < count)
        terms = g.pad(g.flatten(x, dim, dim + 1), {dim: (0, 1)})
        x = g.sum(g.take(terms, dim, g.where(exists, tap * count + number, -1)), dim)
    return x


def volume(windows: Sequence[Window]) -> Dim:
    return math.prod(w.kernel for w in windows)
