"""The activations' gradients. Each takes its result's gradient, and chooses the side of a kink that PyTorch does."""

from __future__ import annotations

import math

import torch

from atenforge.ops import NO_OPMATH, PROMOTE, Builder, Scalar, Tensor, Unpromoted, UnsupportedError, aten, lowers
from atenforge.ops.nn.activation.smooth import log1p_exp

# The slope of hardsigmoid, which PyTorch holds in float32 for every dtype.
_SIXTH = torch.tensor(1 / 6, dtype=torch.float32, device="cpu").item()


@lowers(aten.threshold_backward.default, promotion=PROMOTE)
def threshold_backward(g: Builder, gradient: Tensor, x: Tensor, limit: Scalar) -> Tensor:
    return g.where(x <= g.tensor(limit, x.dtype), 0, gradient)


@lowers(aten.hardtanh_backward.default, promotion=PROMOTE)
def hardtanh_backward(g: Builder, gradient: Tensor, x: Tensor, low: Scalar, high: Scalar) -> Tensor:
    return g.where((x <= low) | (x >= high), 0, gradient)


@lowers(aten.hardsigmoid_backward.default, promotion=PROMOTE)
def hardsigmoid_backward(g: Builder, gradient: Tensor, x: Tensor) -> Tensor:
    return g.where(abs(x) < 3, gradient * _SIXTH, 0)


@lowers(aten.hardswish_backward.default, promotion=PROMOTE)
def hardswish_backward(g: Builder, gradient: Tensor, x: Tensor) -> Tensor:
    return g.where(x <= -3, 0, g.where(x < 3, gradient * (x / 3 + 0.5), gradient))


@lowers(aten.leaky_relu_backward.default, promotion=PROMOTE)
def leaky_relu_backward(g: Builder, gradient: Tensor, x: Tensor, slope: Scalar, is_result: bool) -> Tensor:
    """PyTorch gives the result in place of `x` only where the two have one sign."""
    return g.where(x > 0, gradient, gradient * slope)


@lowers(aten.rrelu_with_noise_backward.default, promotion=PROMOTE)
def rrelu_backward(
    g: Builder, gradient: Tensor, x: Tensor, slopes: Tensor, low: Scalar, high: Scalar, training: bool, is_result: bool
) -> Tensor:
    return gradient * slopes if training else leaky_relu_backward(g, gradient, x, (low + high) / 2, is_result)


@lowers(aten._prelu_kernel_backward.default, promotion=NO_OPMATH)
def prelu_backward(g: Builder, gradient: Tensor, x: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    """The slopes' gradient has the shape of `x`. Autograd sums it."""
    return g.where(x > 0, gradient, gradient * slopes), g.where(x > 0, 0, gradient * x)


@lowers(aten.hardshrink_backward.default, aten.softshrink_backward.default, promotion=NO_OPMATH)
def shrink_backward(g: Builder, gradient: Tensor, x: Tensor, radius: Scalar) -> Tensor:
    return g.where(abs(x) <= radius, 0, gradient)


@lowers(aten.gelu_backward.default, promotion=PROMOTE)
def gelu_backward(g: Builder, gradient: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise UnsupportedError(f"approximate={approximate!r} is neither 'none' nor 'tanh'")
    if approximate == "none":
        density = g.exp(x * x * -0.5) / math.sqrt(2 * math.pi)
        return gradient * ((g.op.Erf(x / math.sqrt(2)) + 1) * 0.5 + x * density)
    # (1 + tanh(u)) / 2 is the sigmoid of 2u, whose slope needs no difference of two numbers near 1.
    scale, cubic = 2 * math.sqrt(2 / math.pi), 0.044715
    inner = (x + x * x * x * cubic) * scale
    return gradient * (g.op.Sigmoid(inner) + x * _sigmoid_slope(g, inner) * ((x * x * (3 * cubic) + 1) * scale))


def _sigmoid_slope(g: Builder, x: Tensor) -> Tensor:
    tail = g.exp(-abs(x))
    return tail / ((1 + tail) * (1 + tail))


@lowers(aten.silu_backward.default, promotion=PROMOTE)
def silu_backward(g: Builder, gradient: Tensor, x: Tensor) -> Tensor:
    if x.is_complex:
        gate = 1 / (1 + g.exp(-x))
        return gradient * (gate * (1 + x * (1 - gate))).conj()
    return gradient * (g.op.Sigmoid(x) + x * _sigmoid_slope(g, x))


@lowers(aten.mish_backward.default, promotion=PROMOTE)
def mish_backward(g: Builder, gradient: Tensor, x: Tensor) -> Tensor:
    softened = log1p_exp(g, x)
    return gradient * (g.op.Tanh(softened) + x * g.op.Sigmoid(x) * (_sigmoid_slope(g, softened * 2) * 4))


@lowers(aten.elu_backward.default, promotion=PROMOTE)
def elu_backward(
    g: Builder, gradient: Tensor, alpha: Scalar, scale: Scalar, input_scale: Scalar, is_result: bool, x: Tensor
) -> Tensor:
    height = x + alpha * scale if is_result else g.exp(x * input_scale) * (alpha * scale)
    return g.where(x <= 0, gradient * input_scale * height, gradient * scale)


@lowers(aten.softplus_backward.default, promotion=PROMOTE)
def softplus_backward(g: Builder, gradient: Tensor, x: Tensor, beta: Scalar, threshold: Scalar) -> Tensor:
    return g.where(x * beta > threshold, gradient, gradient * g.op.Sigmoid(x * beta))


@lowers(aten.log_sigmoid_backward.default, promotion=PROMOTE)
def log_sigmoid_backward(g: Builder, gradient: Tensor, x: Tensor, buffer: Unpromoted) -> Tensor:
    """`buffer` holds exp(-|x|) on the CPU, and nothing on CUDA."""
    tail = g.exp(-abs(x))
    return gradient * (g.where(x < 0, 1, tail) / (1 + tail))


@lowers(aten.glu_backward.default, promotion=PROMOTE)
def glu_backward(g: Builder, gradient: Tensor, x: Tensor, dim: int) -> Tensor:
    value, gate = g.split(x, dim, [x.shape[dim] // 2] * 2)
    return g.cat([gradient * g.op.Sigmoid(gate), gradient * value * _sigmoid_slope(g, gate)], dim)


@lowers(aten.glu_jvp.default, promotion=PROMOTE)
def glu_tangent(g: Builder, result: Tensor, x: Tensor, tangent: Tensor, dim: int) -> Tensor:
    halves = [x.shape[dim] // 2] * 2
    opening = g.op.Sigmoid(g.split(x, dim, halves)[1])
    of_value, of_gate = g.split(tangent, dim, halves)
    return of_value * opening + result * of_gate * (1 - opening)


@lowers(aten._softmax_backward_data.default, promotion=PROMOTE)
def softmax_backward(g: Builder, gradient: Tensor, y: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    """The product with softmax's Jacobian, diag(y) - y yT."""
    return _as_input(y * (gradient - g.sum(gradient * y, [dim] if y.rank else [], keepdim=True)), input_dtype)


@lowers(aten._log_softmax_backward_data.default, promotion=PROMOTE)
def log_softmax_backward(g: Builder, gradient: Tensor, y: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    return _as_input(gradient - g.exp(y) * g.sum(gradient, [dim] if y.rank else [], keepdim=True), input_dtype)


def _as_input(gradient: Tensor, input_dtype: torch.dtype) -> Tensor:
    """On CUDA, a softmax of float16 may have a float32 result."""
    return gradient.to(input_dtype) if (gradient.dtype, input_dtype) == (torch.float32, torch.float16) else gradient
