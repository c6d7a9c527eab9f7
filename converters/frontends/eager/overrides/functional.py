"""Functions whose ops take a plain number in PyTorch, and a traced one in our lowerings."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from atenforge.converters.frontends.eager.calls import call
from atenforge.converters.frontends.eager.overrides.table import method, overrides
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import TracedScalar, compute
from atenforge.converters.frontends.eager.values.tensors import Traced, is_recorded
from atenforge.ops import aten, known

# By mode, number of spatial axes and antialiasing.
_RESIZES = {
    **{("nearest", n, False): f"upsample_nearest{n}d" for n in (1, 2, 3)},
    **{("nearest-exact", n, False): f"_upsample_nearest_exact{n}d" for n in (1, 2, 3)},
    ("linear", 1, False): "upsample_linear1d",
    ("bilinear", 2, False): "upsample_bilinear2d",
    ("bilinear", 2, True): "_upsample_bilinear2d_aa",
    ("bicubic", 2, False): "upsample_bicubic2d",
    ("bicubic", 2, True): "_upsample_bicubic2d_aa",
    ("trilinear", 3, False): "upsample_trilinear3d",
}
_REDUCTIONS = ("none", "mean", "sum")  # As ATen numbers them.


@overrides(functional.interpolate)
def _interpolate(
    trace: Trace,
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    spatial = input.shape[2:]
    if mode == "area" and len(spatial) == 1 and size is not None and (scale_factor, align_corners) == (None, None):
        # Inside torch's own function, the pooling would not be overridden.
        return NotImplemented if antialias else functional.adaptive_avg_pool1d(input, size)
    if size is not None or scale_factor is None:
        return NotImplemented
    factors = scale_factor if isinstance(scale_factor, list | tuple) else [scale_factor] * len(spatial)
    factors = [compute(float, trace.number(factor)) for factor in factors]
    if len(factors) == len(spatial) and (recompute_scale_factor or mode == "area"):
        size = [compute(int, n * factor) for n, factor in zip(spatial, factors, strict=True)]
        return functional.interpolate(input, size, None, mode, align_corners, None, antialias)
    name = _RESIZES.get((mode, len(spatial), antialias))
    if name is None or not any(isinstance(factor, TracedScalar) for factor in factors):
        return NotImplemented
    corners = [] if mode.startswith("nearest") else [bool(align_corners)]
    return call(trace, getattr(aten, name).vec, input, None, *corners, factors)


@overrides(functional.one_hot)
def _one_hot(trace: Trace, tensor: torch.Tensor, num_classes: Any = -1) -> Any:
    return call(trace, aten.one_hot.default, tensor, trace.number(num_classes))


@overrides(torch._pad_packed_sequence)
def _pad_packed_sequence(trace: Trace, *args: Any) -> Any:
    return call(trace, aten._pad_packed_sequence.default, *args)


@overrides(functional.scaled_dot_product_attention)
def _attention(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(kwargs.get("scale"), TracedScalar):
        return NotImplemented
    return call(trace, aten.scaled_dot_product_attention.default, *args, **kwargs)


@overrides(functional.multi_head_attention_forward)
def _multi_head_attention(trace: Trace, *args: Any, **options: Any) -> Any:
    """A transformer reads from its mask's values whether it is causal, only to spare the mask. So the mask is used."""
    if not isinstance(options.get("is_causal"), TracedScalar) or options.get("attn_mask") is None:
        return NotImplemented
    options["is_causal"] = False
    return functional.multi_head_attention_forward(*args, **options)


@overrides(functional.binary_cross_entropy)
def _weighted_cross_entropy(trace: Trace, input: torch.Tensor, target: torch.Tensor, **options: Any) -> Any:
    """In torch 2.9, the function that broadcasts the weight takes only plain sizes."""
    is_usual = options["size_average"] is None and options["reduce"] is None and options["reduction"] in _REDUCTIONS
    is_dynamic = any(isinstance(size, TracedScalar) for size in target.shape)
    if options["weight"] is None or not (is_usual and is_dynamic) or input.ndim != target.ndim:
        return NotImplemented
    if not all(trace.sites.expect(a == b) for a, b in zip(input.shape, target.shape, strict=True)):
        return NotImplemented
    weight, reduction = options["weight"].expand(target.shape), _REDUCTIONS.index(options["reduction"])
    return call(trace, aten.binary_cross_entropy.default, input, target, weight, reduction)


@overrides(functional.batch_norm)
def _batch_norm(trace: Trace, input: torch.Tensor, mean: Any, variance: Any, **options: Any) -> Any:
    """With `momentum=None`, a layer weighs each batch by the count of batches, which may be state."""
    momentum = options["momentum"]
    if not isinstance(momentum, TracedScalar) or not options["training"] or mean is None:
        return NotImplemented
    of_batch = torch.zeros_like(mean), torch.zeros_like(variance)
    options["momentum"] = 1.0
    result = functional.batch_norm(input, *of_batch, **options)
    for running, new in zip((mean, variance), of_batch, strict=True):
        running.copy_(running * (1 - momentum) + new * momentum)
    return result


@overrides(functional.adaptive_avg_pool1d)
def _adaptive_avg_pool1d(trace: Trace, input: torch.Tensor, output_size: Any) -> Any:
    sizes = output_size if isinstance(output_size, list | tuple) else [output_size]
    return call(trace, aten.adaptive_avg_pool1d.default, input, [*map(trace.number, sizes)])


def _adaptive_max_pool(rank: int, *, with_indices: bool) -> Callable[..., Any]:
    """A size of None stands for the input's, which may be dynamic."""

    def pool(trace: Trace, input: torch.Tensor, output_size: Any, return_indices: bool = False) -> Any:
        sizes = output_size if isinstance(output_size, list | tuple) else [output_size] * rank
        if len(sizes) != rank or input.ndim < rank:
            return NotImplemented
        sizes = [n if size is None else trace.number(size) for size, n in zip(sizes, input.shape[-rank:], strict=True)]
        if not any(isinstance(size, TracedScalar) for size in sizes):
            return NotImplemented
        results = call(trace, getattr(aten, f"adaptive_max_pool{rank}d").default, input, sizes)
        return results if with_indices or return_indices else results[0]

    return pool


def _pool_over_everything(rank: int, reduce: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    """`avg_pool2d(x, x.shape[2:])` has a kernel that no attribute of ONNX's can hold."""

    def pool(trace: Trace, input: torch.Tensor, kernel_size: Any, stride: Any = None, *args: Any, **kwargs: Any) -> Any:
        sizes = kernel_size if isinstance(kernel_size, list | tuple) else [kernel_size] * rank
        options = dict(zip(("padding", "dilation"), args, strict=False)) | kwargs
        is_plain = len(args) < 2 and options.get("padding", 0) in (0, (0,) * rank) and options.get("dilation", 1) == 1
        if not is_plain or options.get("return_indices") or options.get("divisor_override") or len(sizes) != rank:
            return NotImplemented
        pairs = list(zip(sizes, input.shape[-rank:], strict=True))
        if not any(isinstance(size, TracedScalar) for size in sizes) or not all(known(a == b) for a, b in pairs):
            return NotImplemented
        return reduce(input, list(range(-rank, 0)), keepdim=True)

    return pool


for _rank in (1, 2, 3):
    overrides(getattr(functional, f"avg_pool{_rank}d"))(_pool_over_everything(_rank, torch.mean))
    overrides(getattr(functional, f"max_pool{_rank}d"))(_pool_over_everything(_rank, torch.amax))
    _name = f"adaptive_max_pool{_rank}d"
    overrides(getattr(functional, _name))(_adaptive_max_pool(_rank, with_indices=False))
    overrides(getattr(functional, f"{_name}_with_indices"))(_adaptive_max_pool(_rank, with_indices=True))


def _lookup_with_max_norm(lookup: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    """Eager rescales the rows that it reads, in place. They come out the same if all rows are rescaled, in a copy."""

    def rescaling(trace: Trace, input: torch.Tensor, weight: torch.Tensor, *args: Any, **options: Any) -> Any:
        if options.get("max_norm") is None:
            return NotImplemented
        rescaled = torch.renorm(weight.detach(), options.get("norm_type", 2.0), 0, options["max_norm"])
        has_gradient = trace.plan.takes_gradients and is_recorded(weight)
        if type(weight) is Traced or id(weight) in trace.stored.unknown or has_gradient:
            rows = torch.zeros_like(weight[:, :1], dtype=torch.bool).index_fill(0, input.flatten().long(), True)
            with torch.no_grad():
                weight.copy_(torch.where(rows, rescaled, weight))
            rescaled = weight if has_gradient else rescaled
        else:
            trace.stored.note_rescaled(weight, trace.stack.origin("max_norm"))
        return lookup(input, rescaled, *args, **options | {"max_norm": None})

    return rescaling


overrides(functional.embedding)(_lookup_with_max_norm(functional.embedding))
overrides(functional.embedding_bag)(_lookup_with_max_norm(functional.embedding_bag))


@method("squeeze")
@overrides(torch.squeeze)
def _squeeze(trace: Trace, input: torch.Tensor, *dims: Any, dim: Any = None) -> Any:
    """Whether a dynamic axis goes decides the result's rank, so that is a branch which no If can join."""
    named = [*dims, dim] if dim is not None else dims
    chosen = [x for entry in named for x in (entry if isinstance(entry, list | tuple) else [entry])]
    shape = trace.shape(input)
    candidates = chosen if named else range(len(shape))
    if not shape or not any(isinstance(shape[axis], TracedScalar) for axis in candidates):
        return NotImplemented
    dropped = sorted({axis % len(shape) for axis in candidates if trace.sites.decide_rank(shape[axis] == 1)})
    for axis in reversed(dropped):
        input = input.select(axis, 0)
    return input if dropped else input[...]


def _with_known_right_side(solve: Callable[..., Any]) -> Callable[..., Any]:
    """`B` is a batch of vectors if it has the shape of `A`'s rows, and otherwise of matrices."""

    def solving(trace: Trace, A: torch.Tensor, B: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if B.ndim == 1 or B.ndim != A.ndim - 1:
            return NotImplemented
        fits = functools.reduce(operator.and_, map(operator.eq, B.shape, A.shape))
        if isinstance(fits, TracedScalar) and trace.sites.decide_rank(fits):
            return solve(A, B.reshape(A.shape[:-1]), *args, **kwargs)
        return NotImplemented

    return solving


for _solve in (torch.linalg.solve, torch.linalg.solve_ex, torch.linalg.lstsq):
    overrides(_solve)(_with_known_right_side(_solve))
