"""ONNX's pooling ops, and PyTorch's windows in the form that they take."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, opmath, same
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.core.inference import op_set
from atenforge.ops.nn.conv.windows import Window, check_steps, counts, onnx_attributes, per_axis, sliding
from atenforge.ops.nn.pool.spans import Spans

_LAYERS = op_set(
    """BatchNormalization Conv ConvTranspose Gemm InstanceNormalization LayerNormalization LSTM GRU MatMul Relu Sigmoid
    Softmax Tanh"""
)


def pooling_windows(
    x: Tensor,
    rank: int,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> list[Window]:
    reject_if(x.rank - rank not in (1, 2), f"an input of {x.rank} dims for pooling over {rank}")
    reject_if(any(same(size, 0) for size in x.shape[-rank - 1 :]), "an input that is empty in any dim but the batch")
    windows = sliding([int(k) for k in per_axis(kernel, rank)], stride or kernel, dilation, padding)
    check_steps(windows)
    reject_if(any(w.kernel < 1 for w in windows), "a kernel size that is not positive")
    reject_if(any(below(w.extent // 2, w.before) for w in windows), "padding of more than half the window")
    if ceil_mode:
        windows = [_rounded_up(w, size) for w, size in zip(windows, x.shape[-rank:], strict=True)]
    reject_if(any(below(count, 1) for count in counts(x, windows)), "a window that is larger than the padded input")
    return windows


def _rounded_up(window: Window, size: Dim) -> Window:
    """`ceil_mode` as more padding at the end, since runtimes and opsets disagree about their own.

    stride - 1 more elements round the count up, and fewer than a window's extent let none start in the padding.
    """
    window = dataclasses.replace(window, after=min(window.after + window.stride - 1, window.extent - 1))
    if not isinstance(size, int):
        return window
    unused = (size + window.before + window.after - window.extent) % window.stride
    return dataclasses.replace(window, after=max(window.after - unused, window.before))


def clipped(g: Builder, window: Window, size: Dim) -> Spans:
    """The part of each window that is not padding."""
    first, step = window.starts(g, size), window.dilation
    last = first + (window.extent - 1)
    first = g.where(first < 0, first % step, first)
    return Spans(first, g.where(last < size, last, (last - size) % step + (size - step)), window.kernel, step)


def has_kernel(g: Builder, op: str, dtype: torch.dtype) -> bool:
    return g.runs(op, opmath(dtype))


def pool(g: Builder, op: str, x: Tensor, windows: Sequence[Window], *, indices: bool = False, **extra: Any) -> Tensor:
    """The values of ONNX's `op` or, with `indices`, its second result. `x` may lack the batch axis."""
    if x.rank == len(windows) + 1:
        return g.squeeze(pool(g, op, g.unsqueeze(x, 0), windows, indices=indices, **extra), 0)
    x = _unfusable(g, x)
    attributes = {"kernel_shape": [w.kernel for w in windows], **onnx_attributes(windows), **extra}
    if all(w.dilation == 1 for w in windows):
        del attributes["dilations"]
    shape = [*x.shape[:2], *counts(x, windows)]
    return g.emit(op, [x], attributes, [Like(x.dtype, shape), *[Like(torch.int64, shape)] * indices])[-1]


def max_pool_values(g: Builder, x: Tensor, windows: Sequence[Window]) -> Tensor:
    """ONNX Runtime's search starts from the lowest finite number, which a window of -inf would come out as."""
    values = pool(g, "MaxPool", x, windows)
    if not _may_be_masked(x):
        return values
    unmasked = pool(g, "MaxPool", (x != -math.inf).to(x.dtype), windows)
    return g.where(unmasked == 0, -math.inf, values)


def _may_be_masked(x: Tensor) -> bool:
    """Whether -inf can reach `x` other than through a layer's arithmetic: from an input, a constant or a logarithm."""
    pending, seen = [x], {id(x)}
    while pending:
        x = pending.pop()
        if not x.is_floating or (x.node and x.node.op in _LAYERS):
            continue
        if x.constant is not None:
            if x.constant.isneginf().any():
                return True
        elif x.node is None or x.node.op in ("If", "Log", "Loop"):
            return True
        else:
            pending += [source for source in x.node.inputs if source is not None and id(source) not in seen]
            seen.update(map(id, x.node.inputs))
    return False


def _unfusable(g: Builder, x: Tensor) -> Tensor:
    """Unless a Pad of zeros names its axes, ONNX Runtime folds it into the pool's own padding, which for MaxPool is
    -inf, and which fails to load if it is as wide as the kernel."""
    node = x.node
    if node and node.op == "Cast" and (source := node.inputs[0]) is not None:
        return _unfusable(g, source).to(x.dtype)
    if not node or node.op != "Pad" or len(node.inputs) > 3:
        return x
    inputs = [*node.inputs, None][:3]
    return g.emit("Pad", [*inputs, g.vector(range(x.rank))], node.attributes, [Like(x.dtype, x.shape)])[0]
