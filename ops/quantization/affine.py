"""torchao's ops, whose grids each serve a block of any shape. Its tensor subclasses call them."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Dim, Tensor, UnsupportedError, is_integral, lowers, same
from atenforge.ops.quantization import ranges
from atenforge.ops.quantization.levels import Grid, centred, dequantize, quantize, reshaped, whole_range

# PyTorch names dtypes of 1 to 7 bits, whose values these ops keep in bytes.
_SUB_BYTE = {
    getattr(torch, f"{name}{bits}"): (low, low + 2**bits - 1)
    for bits in range(1, 8)
    for name, low in (("uint", 0), ("int", -(2 ** (bits - 1))))
}


def _limits(dtype: torch.dtype, low: float | None, high: float | None) -> tuple[int, int]:
    least, greatest = _SUB_BYTE.get(dtype) or whole_range(dtype)
    return least if low is None else int(low), greatest if high is None else int(high)


def _counts(x: Tensor, block: Sequence[Dim]) -> list[Dim]:
    """How many blocks there are along each axis."""
    return [size if same(n, 1) else 1 if same(n, size) else size // n for size, n in zip(x.shape, block, strict=True)]


def _on_grid(x: Tensor, block: Sequence[Dim], scale: Tensor, zero_point: Tensor | None) -> tuple[Tensor, Grid]:
    """`x`, reshaped if need be so that a grid of ONNX's kinds fits it, and that grid."""
    g, counts = x.g, _counts(x, block)
    if zero_point is None or zero_point.is_empty:
        zero_point = centred(scale)
    varying = [i for i, count in enumerate(counts) if not same(count, 1)]
    shared = [i for i, n in enumerate(block) if not same(n, 1)]

    def grid(shape: Sequence[Dim], *layout: int | None) -> Grid:
        return Grid(reshaped(scale, shape), reshaped(zero_point, shape), *layout)

    if not varying:
        return x, grid([])
    if len(varying) == 1 and varying[0] not in shared:
        return x, grid([counts[varying[0]]], varying[0])
    if not shared or varying[-1] < shared[0]:  # One for each row, as activations have.
        return g.flatten(x, 0, varying[-1]), grid([scale.numel], 0)
    if len(shared) == 1:
        return x, grid(counts, shared[0], int(block[shared[0]]))
    # Tiles: the grid is repeated along all but the last of their axes.
    tiled, shape = [reshaped(scale, counts), reshaped(zero_point, counts)], list(counts)
    for i in shared[:-1]:
        repeated, shape[i] = [*shape[: i + 1], block[i], *shape[i + 1 :]], x.shape[i]
        tiled = [g.reshape(g.expand(g.unsqueeze(part, i + 1), repeated), shape) for part in tiled]
    return x, Grid(tiled[0], tiled[1], shared[-1], int(block[shared[-1]]))


@lowers("torchao::quantize_affine")
def quantize_affine(
    g: Builder,
    x: Tensor,
    block: list[Dim],
    scale: Tensor,
    zero_point: Tensor | None,
    dtype: torch.dtype,
    low: float | None,
    high: float | None,
) -> Tensor:
    limits, working = _limits(dtype, low, high), torch.promote_types(x.dtype, scale.dtype)
    dtype = (torch.uint8 if _SUB_BYTE[dtype][0] == 0 else torch.int8) if dtype in _SUB_BYTE else dtype
    rows, grid = _on_grid(x, block, scale, zero_point)
    return g.reshape(quantize(g, rows, grid, dtype, limits, working), x.shape)


@lowers("torchao::dequantize_affine")
def dequantize_affine(
    g: Builder,
    levels: Tensor,
    block: list[Dim],
    scale: Tensor,
    zero_point: Tensor | None,
    dtype: torch.dtype,
    low: float | None,
    high: float | None,
    out_dtype: torch.dtype,
) -> Tensor:
    rows, grid = _on_grid(levels, block, scale, zero_point)
    return g.reshape(dequantize(g, rows, grid, _limits(dtype, low, high)), levels.shape).to(out_dtype)


@lowers("torchao::choose_qparams_affine")
def choose_grid(
    g: Builder,
    x: Tensor,
    mapping: str,
    block: list[Dim],
    dtype: torch.dtype,
    low: float | None,
    high: float | None,
    eps: float | None,
    scale_dtype: torch.dtype | None,
    zero_point_dtype: torch.dtype | None,
    keepdim: bool = False,
) -> list[Tensor]:
    (low, high), counts = _limits(dtype, low, high), _counts(x, block)
    eps = torch.finfo(x.dtype).smallest_normal if eps is None else eps
    split: list[Dim] = []
    within: list[int] = []
    for size, count, n in zip(x.shape, counts, block, strict=True):
        # Whether a block spans its axis decides the rank of the results, so it must be known now.
        split += [size] if same(n, 1) or same(n, size) or int(n) == int(size) else [count, n]
        within += [] if same(n, 1) else [len(split) - 1]
    # As for `amax`, no dim means all of them.
    least, greatest = ranges.with_zero(g, g.reshape(x, split), within or None)
    if mapping == "ASYMMETRIC":
        scale = g.maximum((greatest - least) / float(high - low), eps)
        zero_point = g.clamp(low - g.op.Round(least / scale), low, high).to(zero_point_dtype or torch.int32)
    else:
        scale = g.maximum(_symmetric_scale(g, mapping, least, greatest, low, high), eps)
        middle = int((high + low + 1) / 2)
        kept = zero_point_dtype or scale.dtype
        zero_point = g.full(scale.shape, middle if is_integral(kept) else float(middle), kept)
    results = [scale.to(scale_dtype), zero_point]
    return [g.reshape(result, counts) for result in results] if keepdim else results


def _symmetric_scale(g: Builder, mapping: str, least: Tensor, greatest: Tensor, low: int, high: int) -> Tensor:
    if mapping == "SYMMETRIC":
        return g.maximum(-least, greatest) / ((high - low) / 2)
    if mapping == "SYMMETRIC_NO_CLIPPING_ERR":
        for_least, for_greatest = least / float(low), greatest / float(high)
        return g.where(for_least > for_greatest, for_least, for_greatest)
    raise UnsupportedError(f"the mapping {mapping} is not known")
