"""Norms, losses, activations and convolutions, where autograd's formulas or the rules of `vmap` need plain sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.converters.frontends.eager.gradients.composites import defines, defines_in_transforms
from atenforge.converters.frontends.eager.gradients.shapes import is_static, shape_of
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.ops import aten

_MEAN, _SUM = 1, 2


def _needs_plain_ops(trace: Trace, x: torch.Tensor) -> bool:
    """A norm's own op serves a first derivative by autograd at any size. In half precision it is also more exact."""
    goes_further = trace.is_transformed or trace.plan.records_backward
    return goes_further and not is_static(x) and x.dtype in (torch.float32, torch.float64)


def _standardized(x: torch.Tensor, dims: list[int], eps: float) -> torch.Tensor:
    centred = x - x.mean(dims, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(dims, keepdim=True) + eps)


def _affine(x: torch.Tensor, weight: Any, bias: Any, *, trailing: int = 0) -> torch.Tensor:
    """`trailing` is how many axes come after those of the weight."""
    x = x if weight is None else x * _with_trailing(weight, trailing)
    return x if bias is None else x + _with_trailing(bias, trailing)


def _with_trailing(x: torch.Tensor, count: int) -> torch.Tensor:
    return x.reshape(*shape_of(x), *[1] * count) if count else x


@defines(aten.layer_norm.default)
def _layer_norm(
    trace: Trace,
    x: torch.Tensor,
    shape: Sequence[Any],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *_: Any,
) -> Any:
    if not _needs_plain_ops(trace, x):
        return NotImplemented
    return _affine(_standardized(x, [*range(-len(shape), 0)], eps), weight, bias)


@defines(aten.group_norm.default)
def _group_norm(
    trace: Trace, x: torch.Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Any:
    if not _needs_plain_ops(trace, x):
        return NotImplemented
    batch, channels, *rest = shape = shape_of(x)
    grouped = x.reshape(batch, groups, channels // groups, *rest)
    normalized = _standardized(grouped, [*range(2, grouped.ndim)], eps).reshape(shape)
    return _affine(normalized, weight, bias, trailing=len(rest))


def _channel_norm(op: Any, *, over_batch: bool) -> None:
    @defines(op)
    def norm(trace: Trace, x: torch.Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *options: Any) -> Any:
        uses_input, _, eps, _ = options
        if not _needs_plain_ops(trace, x) or (uses_input and mean is not None):  # That would update the statistics.
            return NotImplemented
        if uses_input:
            x = _standardized(x, [*[0] * over_batch, *range(2, x.ndim)], eps)
        else:
            x = (x - _with_trailing(mean, x.ndim - 2)) * _with_trailing(torch.rsqrt(variance + eps), x.ndim - 2)
        return _affine(x, weight, bias, trailing=x.ndim - 2)


_channel_norm(aten.batch_norm.default, over_batch=True)
_channel_norm(aten.instance_norm.default, over_batch=False)


@defines(aten.cross_entropy_loss.default)
def _cross_entropy(
    trace: Trace,
    x: torch.Tensor,
    target: torch.Tensor,
    weight: Any = None,
    reduction: int = _MEAN,
    ignore_index: Any = -100,
    label_smoothing: float = 0.0,
) -> Any:
    """For targets that are probabilities, which torch tells from classes by comparing shapes."""
    if is_static(x, target) or not target.is_floating_point() or x.ndim != target.ndim:
        return NotImplemented
    classes = min(x.ndim - 1, 1)
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / shape_of(x)[classes]
    losses = -_affine(x.log_softmax(classes) * target, weight, None, trailing=x.ndim - 1 - classes).sum(classes)
    return losses.mean() if reduction == _MEAN else losses.sum() if reduction == _SUM else losses


@defines_in_transforms(aten.gelu_backward.default)
def _gelu_backward(slope: torch.Tensor, x: torch.Tensor, *, approximate: str = "none") -> torch.Tensor:
    """GELU is x times a distribution function: the normal one, or its approximation by tanh."""
    if approximate == "tanh":
        scale, cubic = math.sqrt(2 / math.pi), 0.044715
        curve = torch.tanh(scale * (x + cubic * x**3))
        density = (1 - curve**2) * scale * (1 + 3 * cubic * x**2) / 2
    else:
        curve, density = torch.erf(x / math.sqrt(2)), torch.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    return slope * ((1 + curve) / 2 + x * density)


@defines(aten._convolution_double_backward.default)
def _convolution_double_backward(
    trace: Trace,
    of_input: Any,
    of_weight: Any,
    of_bias: Any,
    slope: Any,
    weight: torch.Tensor,
    x: torch.Tensor,
    *rest: Any,
) -> Any:
    """`of_input` and the next two are the gradients of the first backward pass's results. A convolution is linear in
    its input and in its weight, so each term is a convolution, or its backward op, with one of them in their place."""
    *options, wanted = rest
    if is_static(x) or slope is None:
        return NotImplemented
    terms = [] if of_bias is None else [_with_trailing(of_bias, x.ndim - 2).expand(shape_of(slope))]
    by_input = by_weight = None
    if of_input is not None:
        terms.append(aten.convolution.default(of_input, weight, None, *options))
        by_weight = aten.convolution_backward.default(slope, of_input, weight, None, *options, [False, True, False])[1]
    if of_weight is not None:
        terms.append(aten.convolution.default(x, of_weight, None, *options))
        by_input = aten.convolution_backward.default(slope, x, of_weight, None, *options, [True, False, False])[0]
    results = (sum(terms[1:], terms[0]) if terms else None, by_input, by_weight)
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))
