"""Activations built on the exponential."""

from __future__ import annotations

import math

import torch

from atenforge.ops import PROMOTE, Builder, Scalar, Tensor, UnsupportedError, aten, lowers, same
from atenforge.ops.nn.activation.kernels import for_fusion, has_kernel

# The fixed point of self-normalizing networks (Klambauer et al. 2017).
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@lowers(aten.gelu.default, promotion=PROMOTE)
def gelu(g: Builder, x: Tensor, *, approximate: str = "none") -> Tensor:
    """x Φ(x) (Hendrycks and Gimpel 2016). Before opset 20, in the order of operations that runtimes recognize."""
    if approximate not in ("none", "tanh"):
        raise UnsupportedError(f"approximate={approximate!r} is neither 'none' nor 'tanh'")
    if has_kernel(g, "Gelu", x):
        return g.op.Gelu(x, approximate=approximate)
    if approximate == "tanh":
        return x * 0.5 * (g.op.Tanh((x + x**3 * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (g.op.Erf(x / math.sqrt(2)) + 1)


@lowers(aten.silu.default)
def silu(g: Builder, x: Tensor) -> Tensor:
    if x.is_complex:
        # The denominator cancels near each of its zeros, at the odd multiples of iπ.
        z = x.to(torch.complex128)
        return (z / (1 + g.exp(-z))).to(x.dtype)
    wide = for_fusion(x)
    return (wide * g.op.Sigmoid(wide)).to(x.dtype)


@lowers(aten.glu.default)
def glu(g: Builder, x: Tensor, dim: int) -> Tensor:
    value, gate = g.split(for_fusion(x), dim, [x.shape[dim] // 2] * 2)
    return (value * g.op.Sigmoid(gate)).to(x.dtype)


@lowers(aten.elu.default, promotion=PROMOTE)
def elu(g: Builder, x: Tensor, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Tensor:
    if has_kernel(g, "Elu", x, alpha) and same(input_scale, 1):
        return g.op.Elu(x, alpha=alpha * 1.0) * scale
    return g.where(x > 0, x, g.expm1(x * input_scale) * alpha) * scale


@lowers(aten.selu.default, promotion=PROMOTE)
def selu(g: Builder, x: Tensor) -> Tensor:
    return g.op.Selu(x) if has_kernel(g, "Selu", x) else elu(g, x, _SELU_ALPHA, _SELU_SCALE, 1)


@lowers(aten.celu.default, promotion=PROMOTE)
def celu(g: Builder, x: Tensor, alpha: Scalar) -> Tensor:
    if has_kernel(g, "Celu", x, alpha):
        return g.op.Celu(x, alpha=alpha * 1.0)
    return elu(g, x, alpha, 1, 1 / alpha)


def log1p_exp(g: Builder, x: Tensor) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    if has_kernel(g, "Softplus", x):
        return g.op.Softplus(x)
    return g.op.Relu(x) + g.log1p(g.exp(-abs(x)))


@lowers(aten.softplus.default, promotion=PROMOTE)
def softplus(g: Builder, x: Tensor, beta: Scalar, threshold: Scalar) -> Tensor:
    scaled = x * beta
    smooth = log1p_exp(g, scaled) / beta
    # Beyond the default threshold, float32 can't tell the curve from the line.
    if same(threshold, 20) and same(beta, 1) and has_kernel(g, "Softplus", x):
        return smooth
    return g.where(scaled > threshold, x, smooth)


@lowers(aten.mish.default, promotion=PROMOTE)
def mish(g: Builder, x: Tensor) -> Tensor:
    return g.op.Mish(x) if has_kernel(g, "Mish", x) else x * g.op.Tanh(log1p_exp(g, x))


@lowers(aten.log_sigmoid.default, promotion=PROMOTE)
def log_sigmoid(g: Builder, x: Tensor) -> Tensor:
    return -log1p_exp(g, -x)


@lowers(aten.log_sigmoid_forward.default, promotion=PROMOTE)
def log_sigmoid_forward(g: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    return log_sigmoid(g, x), g.exp(-abs(x))
