"""Forms of an op that OpenVINO's front end rejects or misreads."""

from __future__ import annotations

from typing import Any

from atenforge.ops import FLOATS, Builder, Like, Tensor, UnsupportedError, broadcast_shapes
from atenforge.ops.runtimes.openvino.repairs.table import REPAIRS
from atenforge.ops.runtimes.substitutes.grid_sample import grid_sample_by_rows
from atenforge.ops.runtimes.substitutes.remainder import float_remainder


@REPAIRS.add("DFT", FLOATS)
def dft_along_second_axis(
    g: Builder, x: Tensor, length: Tensor | None = None, axis: Any = None, onesided: int = 0, **attributes: int
) -> Tensor | None:
    """From opset 20 on the axis is an input, which it ignores."""
    if not isinstance(axis, Tensor) or axis.constant is None or length is not None:
        return None
    dim = int(axis.constant) % x.rank
    signal = g.movedim(x, dim, 1)
    bins = signal.shape[1] // 2 + 1 if onesided else signal.shape[1]
    out = Like(x.dtype, [signal.shape[0], bins, *signal.shape[2:-1], 2])
    return g.movedim(g.op.DFT(signal, None, 1, onesided=onesided, **attributes, out=out), 1, dim)


@REPAIRS.add("GridSample", FLOATS)
def sample_volume(g: Builder, x: Tensor, grid: Tensor, **attributes: Any) -> Tensor | None:
    if x.rank == 4:
        return None
    out = Like(x.dtype, [*x.shape[:2], *grid.shape[1:-1]])
    if (sampled := grid_sample_by_rows(g, [out], x, grid, **attributes)) is None:
        raise UnsupportedError(f"{g.target} has this GridSample only for images")
    return sampled


@REPAIRS.add("Mod", FLOATS)
def exact_remainder(g: Builder, a: Tensor, b: Tensor, fmod: int = 1) -> Tensor:
    """Its own is a - trunc(a / b) * b, which rounds twice and is NaN for an infinite divisor."""
    return float_remainder(g, [Like(a.dtype, broadcast_shapes(a.shape, b.shape))], a, b)
