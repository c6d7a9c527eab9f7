"""The `quantized` ops without packed weights. Each computes on the values, and rounds to the grid that it is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.ops import Builder, Mutating, Scalar, Tensor, UnsupportedError, aten, lowers
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.quantization.levels import Grid
from atenforge.ops.quantized_tensors import shared
from atenforge.ops.quantized_tensors.tensors import Quantized, stored_grid

Lowering = Callable[..., Quantized]


def with_relu(plain: str, rectified: str) -> Callable[[Lowering], Lowering]:
    """Also registers the function's twin that ends in a ReLU, which gives the same before the rounding and after it."""

    def register(function: Lowering) -> Lowering:
        lowers(*(f"quantized::{name}" for name in rectified.split()))(
            lambda g, *args: shared.relu(g, function(g, *args))
        )
        return lowers(*(f"quantized::{name}" for name in plain.split()))(function)

    return register


@with_relu("add", "add_relu")
def add(g: Builder, a: Quantized, b: Quantized, scale: float, zero_point: int) -> Quantized:
    return a.on(a.values() + b.values(), scale, zero_point)


@with_relu("mul", "mul_relu")
def multiply(g: Builder, a: Quantized, b: Quantized, scale: float, zero_point: int) -> Quantized:
    return a.on(a.values() * b.values(), scale, zero_point)


@lowers("quantized::matmul")
def matmul(g: Builder, a: Quantized, b: Quantized, scale: float, zero_point: int) -> Quantized:
    return a.on(a.values() @ b.values(), scale, zero_point)


@with_relu("cat", "cat_relu")
def cat(g: Builder, tensors: list[Quantized], dim: int, scale: float | None, zero_point: int | None) -> Quantized:
    first = tensors[0].only_grid()
    grid = Grid.of(g, first.scale if scale is None else scale, first.zero_point if zero_point is None else zero_point)
    return shared.joined(g, tensors, dim, grid)


@with_relu("add.Scalar add_scalar", "add_relu.Scalar add_scalar_relu")
def add_number(g: Builder, x: Quantized, number: float) -> Quantized:
    """PyTorch rounds the number to whole steps."""
    grid, step = _grid_after(x, torch.ops.quantized.add_scalar, number)
    return Quantized.of(x.values() + round(float(number) / step) * step, grid, x.dtype)


@with_relu("mul.Scalar mul_scalar", "mul_relu.Scalar mul_scalar_relu")
def multiply_by_number(g: Builder, x: Quantized, number: float) -> Quantized:
    grid, _ = _grid_after(x, torch.ops.quantized.mul_scalar, number)
    return Quantized.of(x.values() * float(number), grid, x.dtype)


def _grid_after(x: Quantized, op: Callable[..., torch.Tensor], number: float) -> tuple[Grid, float]:
    """The grid that `op` chooses, which does not depend on the values, and the step of that of `x`."""
    scale, zero_point = x.only_grid().scale.constant, x.grid.zero_point.constant
    if scale is None or zero_point is None:
        raise UnsupportedError("its tensor's grid must not depend on the inputs")
    probe = torch.quantize_per_tensor(torch.zeros(1, device="cpu"), float(scale), int(zero_point), x.dtype)
    return stored_grid(x.g, op(probe, float(number))), float(scale)


def _through(op: Any, x: Quantized, scale: float, zero_point: int, *args: Any) -> Quantized:
    result = lowering_of(op)(x.g, x.values(), *args)
    return x.on(result if isinstance(result, Tensor) else result[0], scale, zero_point)


@lowers("quantized::relu6")
def relu6(g: Builder, x: Quantized, inplace: bool) -> Mutating:
    """Its schema does not say that it may write."""
    result = shared.relu6(g, x)
    return Mutating(result, {"qx": result} if inplace else {})


@lowers("quantized::hardswish")
def hardswish(g: Builder, x: Quantized, scale: float, zero_point: int) -> Quantized:
    return _through(aten.hardswish.default, x, scale, zero_point)


@lowers("quantized::sigmoid")
def sigmoid(g: Builder, x: Quantized, scale: float, zero_point: int) -> Quantized:
    return _through(aten.sigmoid.default, x, scale, zero_point)


@lowers("quantized::elu")
def elu(g: Builder, x: Quantized, scale: float, zero_point: int, *factors: Scalar) -> Quantized:
    return _through(aten.elu.default, x, scale, zero_point, *factors)


@lowers("quantized::celu")
def celu(g: Builder, x: Quantized, scale: float, zero_point: int, alpha: Scalar) -> Quantized:
    return _through(aten.celu.default, x, scale, zero_point, alpha)


@lowers("quantized::leaky_relu")
def leaky_relu(g: Builder, x: Quantized, slope: Scalar, inplace: bool, scale: float, zero_point: int) -> Quantized:
    """PyTorch ignores `inplace` too."""
    return _through(aten.leaky_relu.default, x, scale, zero_point, slope)


@lowers("quantized::prelu")
def prelu(g: Builder, x: Quantized, slopes: Quantized, scale: float, zero_point: int) -> Quantized:
    return _through(aten.prelu.default, x, scale, zero_point, slopes.values())


@lowers("quantized::softmax")
def softmax(g: Builder, x: Quantized, dim: int, scale: float, zero_point: int) -> Quantized:
    return _through(aten.softmax.int, x, scale, zero_point, dim, None)


@lowers("quantized::layer_norm")
def layer_norm(
    g: Builder,
    x: Quantized,
    shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    scale: float,
    zero_point: int,
) -> Quantized:
    return _through(aten.native_layer_norm.default, x, scale, zero_point, shape, weight, bias, eps)


@lowers("quantized::group_norm")
def group_norm(
    g: Builder,
    x: Quantized,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    scale: float,
    zero_point: int,
) -> Quantized:
    return _through(aten.group_norm.default, x, scale, zero_point, groups, weight, bias, eps, False)


@lowers("quantized::instance_norm")
def instance_norm(
    g: Builder, x: Quantized, weight: Tensor | None, bias: Tensor | None, eps: float, scale: float, zero_point: int
) -> Quantized:
    return group_norm(g, x, int(x.shape[1]), weight, bias, eps, scale, zero_point)


@with_relu(
    "batch_norm batch_norm1d batch_norm2d batch_norm3d",
    "batch_norm_relu batch_norm1d_relu batch_norm2d_relu batch_norm3d_relu",
)
def batch_norm(
    g: Builder,
    x: Quantized,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    eps: float,
    scale: float,
    zero_point: int,
) -> Quantized:
    return x.on(g.op.BatchNormalization(x.values(), weight, bias, mean, variance, epsilon=eps), scale, zero_point)
