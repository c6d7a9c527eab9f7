"""The leaky ReLU whose slopes are drawn at random in training (Xu et al. 2015)."""

from __future__ import annotations

from atenforge.ops import Builder, Mutating, Scalar, Tensor, aten, lowers, opmath
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.nn.activation.piecewise import leaky_relu
from atenforge.ops.random.source import uniform


@lowers(aten.rrelu_with_noise_functional.default)
def rrelu_with_slopes(
    g: Builder, x: Tensor, noise: Tensor, lower: Scalar, upper: Scalar, training: bool
) -> tuple[Tensor, Tensor]:
    reject_if(below(upper, lower), "a lower bound above the upper one")
    if not training:
        return leaky_relu(g, x, (lower + upper) / 2), noise
    drawn = uniform(g, x.shape, opmath(x.dtype)) * (upper - lower) + lower
    slopes = g.where(x <= 0, drawn.to(x.dtype), 1)
    return x * slopes, slopes


@lowers(aten.rrelu_with_noise.default)
def rrelu_with_noise(g: Builder, x: Tensor, noise: Tensor, lower: Scalar, upper: Scalar, training: bool) -> Mutating:
    output, slopes = rrelu_with_slopes(g, x, noise, lower, upper, training)
    return Mutating(output, {"noise": slopes})


@lowers(aten.rrelu.default)
def rrelu(g: Builder, x: Tensor, lower: Scalar, upper: Scalar, training: bool) -> Tensor:
    return rrelu_with_slopes(g, x, x, lower, upper, training)[0]
