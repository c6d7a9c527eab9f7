"""Activations made of straight pieces."""

from __future__ import annotations

from atenforge.ops import NO_OPMATH, PROMOTE, Builder, Scalar, Tensor, aten, lowers, opmath
from atenforge.ops.core import torch_behaviour
from atenforge.ops.core.arguments import below, differ, reject_if
from atenforge.ops.nn.activation.kernels import has_kernel


@lowers(aten.relu.default)
def relu(g: Builder, x: Tensor) -> Tensor:
    return g.maximum(x, 0) if x.is_integral else g.op.Relu(x)


@lowers(aten.hardtanh.default)
def hardtanh(g: Builder, x: Tensor, low: Scalar, high: Scalar) -> Tensor:
    return g.op.Clip(x, *(g.tensor(g.saturated(bound, x.dtype), x.dtype) for bound in (low, high)))


@lowers(aten.relu6.default)
def relu6(g: Builder, x: Tensor) -> Tensor:
    return hardtanh(g, x, 0, 6)


@lowers(aten.hardsigmoid.default, promotion=PROMOTE)
def hardsigmoid(g: Builder, x: Tensor) -> Tensor:
    if has_kernel(g, "HardSigmoid", x):
        return g.op.HardSigmoid(x, alpha=1 / 6, beta=0.5)
    return relu6(g, x + 3) / 6


@lowers(aten.hardswish.default, promotion=PROMOTE)
def hardswish(g: Builder, x: Tensor) -> Tensor:
    return g.op.HardSwish(x) if has_kernel(g, "HardSwish", x) else x * relu6(g, x + 3) / 6


@lowers(aten.leaky_relu.default, promotion=PROMOTE)
def leaky_relu(g: Builder, x: Tensor, slope: Scalar) -> Tensor:
    if has_kernel(g, "LeakyRelu", x, slope):
        return g.op.LeakyRelu(x, alpha=slope * 1.0)
    return g.where(x > 0, x, x * slope)


@lowers(aten._prelu_kernel.default, promotion=NO_OPMATH)
def prelu_broadcasting(g: Builder, x: Tensor, slopes: Tensor) -> Tensor:
    return g.op.PRelu(x, slopes) if g.runs("PRelu", x.dtype) else g.where(x > 0, x, x * slopes)


@lowers(aten.prelu.default)
def prelu(g: Builder, x: Tensor, slopes: Tensor) -> Tensor:
    """One slope, or one for each channel."""
    reject_if(slopes.rank > 1, "slopes of more than one dim")
    channels = x.shape[1] if x.rank > 1 else 1
    reject_if(differ(slopes.numel, 1) and differ(slopes.numel, channels), "another number of slopes than of channels")
    return prelu_broadcasting(g, x, g.reshape(slopes, [slopes.numel, *[1] * (x.rank - 2)] if x.rank else []))


@lowers(aten.threshold.default, promotion=PROMOTE)
def threshold(g: Builder, x: Tensor, limit: Scalar, value: Scalar) -> Tensor:
    return g.where(x <= g.tensor(limit, x.dtype), g.tensor(value, x.dtype), x)


@lowers(aten.hardshrink.default)
def hardshrink(g: Builder, x: Tensor, radius: Scalar) -> Tensor:
    return g.where(abs(x) <= radius, 0, x)


@lowers(aten.softshrink.default)
def softshrink(g: Builder, x: Tensor, radius: Scalar) -> Tensor:
    reject_if(below(radius, 0), "a negative lambd")
    reject_if(not x.is_floating, "an input that is not of floats")
    wide = x.to(opmath(x.dtype))
    bound = g.tensor(radius, x.dtype if torch_behaviour.rounds_softshrink_radius() else wide.dtype).to(wide.dtype)
    return (wide - g.op.Clip(wide, -bound, bound)).to(x.dtype)
