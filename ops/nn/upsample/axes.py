"""How the positions along one resized axis map to the input's."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

import torch

from atenforge.ops import Builder, Dim, Like, Number, Tensor, same

# A size times a multiple of 1/16 is exact in float32, in which runtimes compute the size of a result.
_EXACT_DENOMINATOR = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Axis:
    """From `size` elements to `count`. A `scale`, if given, places the samples instead of the ratio of the two."""

    dim: int
    size: Dim
    count: Dim
    scale: float | Number | None = None
    align_corners: bool = False

    def step(self, g: Builder, dtype: torch.dtype) -> Tensor:
        """The distance between two samples, in input elements."""
        if self.align_corners:
            gaps = g.tensor(self.count - 1, dtype)
            return g.where(gaps > 0, g.tensor(self.size - 1, dtype) / gaps, 0)
        if self.scale is not None:
            return g.tensor(1 / self.scale, dtype)
        return g.tensor(self.size, dtype) / g.tensor(self.count, dtype)

    def centres(self, g: Builder, dtype: torch.dtype) -> Tensor:
        """Each sample's position, where the input's elements lie at 0, 1, 2..."""
        step, number = self.step(g, dtype), g.arange(self.count, dtype)
        return step * number if self.align_corners else step * (number + 0.5) - 0.5

    @property
    def placing_scale(self) -> float | Number | None:
        return None if self.align_corners else self.scale

    @property
    def exact_scale(self) -> float | None:
        """A factor that both gives `count` in any precision and places the samples, if there is one."""
        if self.placing_scale is not None:
            ratio = Fraction(self.scale) if isinstance(self.scale, float | int) else None
        elif isinstance(self.size, int) and isinstance(self.count, int):
            ratio = Fraction(self.count, self.size)
        else:
            whole = self.count // self.size
            ratio = Fraction(whole) if isinstance(whole, int) and same(whole * self.size, self.count) else None
        if ratio is None or _EXACT_DENOMINATOR % ratio.denominator:
            return None
        return float(ratio) if same(self.size * ratio.numerator // ratio.denominator, self.count) else None

    @property
    def follows_sizes(self) -> bool:
        """Whether the two sizes alone place the samples."""
        if self.placing_scale is None:
            return True
        if not isinstance(self.scale, float | int):
            return False
        if isinstance(self.size, int) and isinstance(self.count, int):
            return self.size * self.scale == self.count
        return float(self.scale).is_integer() and same(self.size * int(self.scale), self.count)


def scaled_size(g: Builder, size: Dim, scale: float | Number) -> Dim:
    if isinstance(scale, float | int):
        if isinstance(size, int):
            return int(size * scale)
        ratio = Fraction(scale)
        if _EXACT_DENOMINATOR % ratio.denominator == 0:
            return size * ratio.numerator // ratio.denominator
    return g.size_from(g.tensor(size * scale, torch.float64), low=0)


def resize(
    g: Builder,
    x: Tensor,
    axes: Sequence[Axis],
    attributes: Mapping[str, object],
    otherwise: Callable[[], Tensor],
    provided: Sequence[Tensor] = (),
) -> Tensor:
    """ONNX's Resize where it places these samples and all of `provided` is true, and `otherwise()` where not.

    If that depends on a dynamic size, the graph holds both, and decides when it runs.
    """
    scales = [axis.exact_scale for axis in axes]
    if not all(scales) and all(axis.follows_sizes for axis in axes):
        factors = None
    else:
        given = (scale or axis.placing_scale for scale, axis in zip(scales, axes, strict=True))
        factors = [scale for scale in given if isinstance(scale, float)]
        if len(factors) < len(axes):
            return otherwise()
        provided = [*provided, *(_scales_to_count(g, *pair) for pair in zip(axes, factors, strict=True))]
    if not all(test.constant.all() for test in provided if test.constant is not None):
        return otherwise()
    open_tests = [g.all(test) for test in provided if test.constant is None]
    counts = [axis.count for axis in axes]
    suits = functools.reduce(operator.and_, open_tests) if open_tests else True
    return g.cond(suits, lambda: [_resize_node(g, x, counts, factors, attributes)], lambda: [otherwise()])[0]


def _scales_to_count(g: Builder, axis: Axis, scale: float) -> Tensor:
    """Whether Resize makes `count` elements of this scale, and more or fewer than `size` unless the scale is 1.

    An axis whose size stays in spite of its scale is copied by some of PyTorch's kernels and some of the runtime's.
    """
    if scale == axis.exact_scale and not 1 < scale < 1.5:
        return g.tensor(True)
    stored = g.tensor(scale, torch.float32)
    narrow, wide = ((g.tensor(axis.size, t) * stored.to(t)).to(torch.int64) for t in (torch.float32, torch.float64))
    return (narrow == axis.count) & (wide == axis.count) & (wide != axis.size)


def _resize_node(
    g: Builder, x: Tensor, counts: list[Dim], scales: list[float] | None, attributes: Mapping[str, object]
) -> Tensor:
    # ONNX Runtime would take three dims for a volume, and mix a NaN into the neighbouring channels.
    if x.rank == 3:
        return g.squeeze(_resize_node(g, g.unsqueeze(x, 2), [1, *counts], scales and [1.0, *scales], attributes), 2)
    out = Like(x.dtype, [*x.shape[:2], *counts])
    target = [None, out.shape] if scales is None else [g.tensor([1.0, 1.0, *scales], torch.float32)]
    return g.op.Resize(x, None, *target, **attributes, out=out)
