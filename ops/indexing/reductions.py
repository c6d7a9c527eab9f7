"""Scatters that combine the elements which meet at one position."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Scalar, Tensor, UnsupportedError, axis, opmath, same, same_shape

_ONNX_NAMES = {"sum": "add", "add": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}
_ONNX_NAMES |= {"mean": "add", "max": "max", "min": "min"}


def at_least_1d(x: Tensor) -> Tensor:
    return x if x.rank else x.g.unsqueeze(x, 0)


def scatter_reduced(
    g: Builder, x: Tensor, dim: int, index: Tensor, updates: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    """`torch.scatter_reduce`, for a rank of one or more and `updates` in the shape of `index`."""
    if reduce not in _ONNX_NAMES:
        raise UnsupportedError(f"the reduction {reduce!r} is not known")
    dtype, reduction = x.dtype, _ONNX_NAMES[reduce]
    x, updates = x.to(opmath(dtype)), updates.to(opmath(dtype))
    # How many updates arrive at each position. It has size 1 along the dims that `compact` has lost.
    compact = _compact(g, index, dim, x)
    shape = [size if same(compact.shape[i], index.shape[i]) else 1 for i, size in enumerate(x.shape)]
    arrivals = g.scatter(g.full(shape, 0, torch.int64), dim, compact, g.full(compact.shape, 1, torch.int64), "add")
    if not include_self:
        identity = _identity(reduction, x.dtype)
        if compact is index:
            x = g.scatter(x, dim, index, g.full(index.shape, identity, x.dtype))
        else:
            x = g.where(arrivals > 0, identity, x)
    result = _combine(g, x, dim, index, updates, reduction)
    if reduce == "mean":
        counts = g.maximum(arrivals + int(include_self), 1)
        result = result.to(torch.int64) // counts if x.is_integral else result / counts.to(x.real.dtype)
    return result.to(dtype)


def _compact(g: Builder, index: Tensor, dim: int, x: Tensor) -> Tensor:
    """`index`, with one slice left of each other dim along which it only repeats itself across all of `x`.

    A graph network scatters whole rows so, and counting them once a row spares the cost of a second full scatter.
    """
    source = index.node.inputs[0] if index.node and index.node.op == "Expand" else None
    if source is None:
        return index
    source = g.unsqueeze(source, *range(index.rank - source.rank))
    shape = [
        1 if i != axis(dim, x.rank) and same(source.shape[i], 1) and same(size, x.shape[i]) else size
        for i, size in enumerate(index.shape)
    ]
    return index if same_shape(shape, index.shape) else g.expand(source, shape)


def _identity(reduction: str, dtype: torch.dtype) -> Scalar:
    if reduction in ("add", "mul"):
        return int(reduction == "mul")
    if dtype == torch.bool:
        return reduction == "min"
    low, high = (-math.inf, math.inf) if dtype.is_floating_point else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return low if reduction == "max" else high


def _combine(g: Builder, x: Tensor, dim: int, index: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if x.dtype == torch.bool:  # ONNX does not say what arithmetic on bools means.
        logical = "max" if reduction in ("add", "max") else "min"
        return g.scatter(x.to(torch.uint8), dim, index, updates.to(torch.uint8), logical).to(torch.bool)
    if x.is_complex and reduction == "mul":
        return _complex_product(g, x, dim, index, updates)
    result = g.scatter(x, dim, index, updates, reduction)
    if x.is_floating and reduction in ("max", "min"):  # The runtime's comparisons drop NaN.
        return g.where(_reached_by_nan(g, x, dim, index, updates), math.nan, result)
    return result


def _reached_by_nan(g: Builder, x: Tensor, dim: int, index: Tensor, updates: Tensor) -> Tensor:
    """A second scatter costs more than the first, so it runs only if it has a NaN to carry."""
    present, arriving = g.isnan(x), g.isnan(updates)
    return g.cond(g.any(arriving), lambda: [_combine(g, present, dim, index, arriving, "max")], lambda: [present])[0]


def _complex_product(g: Builder, x: Tensor, dim: int, index: Tensor, updates: Tensor) -> Tensor:
    """One slice of the updates at a time: within a slice, no two elements meet."""

    def multiply(i: int, product: Tensor) -> list[Tensor]:
        where, factors = g.narrow(index, dim, i, 1), g.narrow(updates, dim, i, 1)
        return [g.scatter(product, dim, where, g.gather(product, dim, where) * factors)]

    return x if index.is_empty else g.loop(multiply, [x], count=index.shape[dim])[0]
