"""The four modes of `F.pad`. A negative width crops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from atenforge.ops import PROMOTE, Builder, Dim, Like, Scalar, Tensor, UnsupportedError, aten, lowers, same

Widths = dict[int, tuple[Dim, Dim]]

# PyTorch's enumeration, in its order.
_MODES = ("reflect", "replicate", "circular", "constant")


@lowers(aten.constant_pad_nd.default)
def constant(g: Builder, x: Tensor, widths: list[Dim], value: Scalar) -> Tensor:
    added, removed = _by_sign(g, x, widths)
    return g.pad(_crop(g, x, removed), added, value)


@lowers(aten.reflection_pad1d.default, aten.reflection_pad2d.default, aten.reflection_pad3d.default)
def reflect(g: Builder, x: Tensor, widths: list[Dim]) -> Tensor:
    return _extend(g, x, widths, "reflect")


@lowers(aten.replication_pad1d.default, aten.replication_pad2d.default, aten.replication_pad3d.default)
def replicate(g: Builder, x: Tensor, widths: list[Dim]) -> Tensor:
    return _extend(g, x, widths, "edge")


@lowers("aten::_pad_circular")
def circular(g: Builder, x: Tensor, widths: list[Dim]) -> Tensor:
    added, removed = _by_sign(g, x, widths)
    x = _crop(g, x, removed)
    for dim, (before, after) in added.items():
        x = g.cat([g.narrow(x, dim, x.shape[dim] - before, before), x, g.narrow(x, dim, 0, after)], dim)
    return x


@lowers(aten.pad.default, "aten::_pad_enum")
def pad(g: Builder, x: Tensor, widths: list[Dim], mode: str | int, value: Scalar | None) -> Tensor:
    match _MODES[mode] if isinstance(mode, int) else mode:
        case "constant":
            return constant(g, x, widths, 0 if value is None else value)
        case "reflect":
            return reflect(g, x, widths)
        case "replicate":
            return replicate(g, x, widths)
        case "circular":
            return circular(g, x, widths)
    raise UnsupportedError(f"the padding mode {mode!r} is unknown")


def _extend(g: Builder, x: Tensor, widths: Sequence[Dim], mode: str) -> Tensor:
    """What one side loses may still show in the other side's padding, so cropping comes last."""
    added, removed = _by_sign(g, x, widths)
    before, after = zip(*(added.get(dim, (0, 0)) for dim in range(x.rank)), strict=True)
    if not all(same(width, 0) for width in before + after):
        shape = [size + a + b for size, a, b in zip(x.shape, before, after, strict=True)]
        x = g.op.Pad(x, before + after, mode=mode, out=Like(x.dtype, shape))
    return _crop(g, x, removed)


def _by_sign(g: Builder, x: Tensor, widths: Sequence[Dim]) -> tuple[Widths, Widths]:
    """What each dim gains and what it loses. PyTorch lists the widths from the last dim backwards."""
    added: Widths = {}
    removed: Widths = {}
    for i, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        dim = x.rank - 1 - i
        added[dim] = g.sizes.max(before, 0), g.sizes.max(after, 0)
        removed[dim] = added[dim][0] - before, added[dim][1] - after
    return added, removed


def _crop(g: Builder, x: Tensor, removed: Widths) -> Tensor:
    for dim, (before, after) in removed.items():
        x = g.narrow(x, dim, before, x.shape[dim] - before - after)
    return x


@lowers(
    aten.reflection_pad1d_backward.default,
    aten.reflection_pad2d_backward.default,
    aten.reflection_pad3d_backward.default,
    promotion=PROMOTE,
)
def reflect_backward(g: Builder, gradient: Tensor, x: Tensor, widths: list[Dim]) -> Tensor:
    return _folded_back(g, gradient, x, widths, lambda border, dim: g.flip(border, dim), inset=1)


@lowers(
    aten.replication_pad1d_backward.default,
    aten.replication_pad2d_backward.default,
    aten.replication_pad3d_backward.default,
    promotion=PROMOTE,
)
def replicate_backward(g: Builder, gradient: Tensor, x: Tensor, widths: list[Dim]) -> Tensor:
    return _folded_back(g, gradient, x, widths, lambda border, dim: g.sum(border, dim, keepdim=True), inset=0)


def _folded_back(
    g: Builder, gradient: Tensor, x: Tensor, widths: Sequence[Dim], fold: Callable[[Tensor, int], Tensor], inset: int
) -> Tensor:
    """Adds the gradient of each border, folded, to the elements that it repeats. Those start `inset` from the edge."""
    added, removed = _by_sign(g, x, widths)
    gradient = g.pad(gradient, removed)
    for dim, (before, after) in added.items():
        size = x.shape[dim]
        total = g.narrow(gradient, dim, before, size)
        for start, width, is_first in ((0, before, True), (before + size, after, False)):
            if not same(width, 0):
                border = fold(g.narrow(gradient, dim, start, width), dim)
                rest = size - inset - border.shape[dim]
                total = total + g.pad(border, {dim: (inset, rest) if is_first else (rest, inset)})
        gradient = total
    return g.reshape(gradient, x.shape)
