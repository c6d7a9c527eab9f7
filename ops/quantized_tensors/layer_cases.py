"""The modules of `torch.ao.nn` that hold packed weights."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.ao import quantization
from torch.ao.nn import intrinsic

from atenforge.conformance import Make, OpCase, Sample, sample
from atenforge.ops.quantized_tensors import embeddings, recurrent
from atenforge.ops.quantized_tensors.cases import nearly_the_same_levels, quantized

_FLOAT = [torch.float32]
_FIXED = "a layer's weights fix the number of its channels"

Build = Callable[[], nn.Module]

# Any other case reaches the `quantized` op of its name.
_LOWERINGS: dict[str, Callable[..., Any] | str] = {
    **{name: f"quantized::{name}.new" for name in ("conv2d", "conv2d_relu", "conv3d", "conv3d_relu")},
    "lstm": recurrent.lstm,
    "lstm_fp16": recurrent.lstm,
    "gru": recurrent.gru,
    "lstm_cell": recurrent.lstm_cell,
    "gru_cell": recurrent.gru_cell,
    "rnn_tanh_cell": recurrent.tanh_cell,
    "rnn_relu_cell": recurrent.relu_cell,
    "embedding_bag_8bit": embeddings.embedding_bag,
    "embedding_bag_4bit": embeddings.embedding_bag,
}


def _reached(name: str) -> Callable[..., Any] | str:
    return _LOWERINGS.get(name, f"quantized::{name}")


def _once(build: Build) -> Build:
    """With the same weights in every process, and without drawing from the samples' generator."""

    @functools.cache
    def built() -> nn.Module:
        with torch.random.fork_rng([]), torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
            torch.manual_seed(0)
            # The default engine's transposed convolution is wrong unless it has as many channels out as in.
            engine, torch.backends.quantized.engine = torch.backends.quantized.engine, "fbgemm"
            try:
                return build()
            finally:
                torch.backends.quantized.engine = engine

    return built


def _static(name: str, build: Build, *shape: int, per_channel: bool = True) -> OpCase:
    @_once
    def layer() -> nn.Module:
        model: Any = nn.Sequential(build()).eval()
        model.qconfig = quantization.default_per_channel_qconfig if per_channel else quantization.default_qconfig
        model = quantization.prepare(model)
        model(torch.randn(shape) * 3)
        return quantization.convert(model)

    def samples(make: Make) -> list[Sample]:
        layer()
        return [sample(make(*shape))]

    # PyTorch's own kernels saturate on some processors unless the levels stay below 128.
    def op(x: torch.Tensor) -> torch.Tensor:
        levels: torch.Tensor = layer()(quantized(x, 0.15, 63)).int_repr()
        return levels

    options: dict[str, Any] = {"comparison": nearly_the_same_levels, "fixed_dims": _FIXED, "resize": _unless_empty}
    return OpCase(f"quantized.{name}", _reached(name), op=op, samples=samples, dtypes=_FLOAT, **options)


def _unless_empty(resized: Sample) -> Sample | None:
    return resized if resized.input.numel() else None


def _dynamic(
    name: str,
    build: Build,
    draw: Callable[[Make], Sample],
    config: Any,
    dtypes: Any = _FLOAT,
    resize: Any = _unless_empty,
) -> OpCase:
    layer = _once(lambda: quantization.quantize_dynamic(nn.Sequential(build()).eval(), {"0": config})[0])

    def samples(make: Make) -> list[Sample]:
        layer()
        return [draw(make)]

    def op(*args: Any, **kwargs: Any) -> Any:
        return layer()(*args, **kwargs)

    return OpCase(
        f"quantized.{name}",
        _reached(name),
        op=op,
        samples=samples,
        dtypes=dtypes,
        fixed_dims=_FIXED,
        resize=resize,
    )


def _inputs(*shape: int) -> Callable[[Make], Sample]:
    return lambda make: sample(make(*shape, low=-2, high=2))


@functools.cache
def _four_bit_table() -> Any:
    """`nn.Embedding` calls the op for 8 bits whatever its weights have."""
    rows = torch.linspace(-1, 1, 80).reshape(10, 8)
    levels = torch.quantize_per_channel(rows, torch.full([10], 0.13), torch.full([10], 7.3), 0, torch.quint4x2)
    return torch.ops.quantized.embedding_bag_prepack(levels)


def _indices(make: Make) -> list[Sample]:
    _four_bit_table()
    return [sample(make.index(6, high=10))]


def _bags(make: Make) -> Sample:
    return sample(make.index(7, high=10), torch.tensor([0, 2, 2]), make(7, dtype=torch.float32))


def _with_rising_offsets(resized: Sample) -> Sample | None:
    """PyTorch reads out of bounds unless there is a bag, and the offsets rise within the indices."""
    indices, offsets, weights = resized.tensors
    if not indices.numel() or not offsets.numel():
        return None
    return resized.with_tensors([indices, offsets.clamp(max=len(indices)).sort().values, weights])


def _linear_relu() -> nn.Module:
    return intrinsic.LinearReLU(nn.Linear(8, 5), nn.ReLU())


_INT8, _HALF = quantization.default_dynamic_qconfig, quantization.float16_dynamic_qconfig
_ROWS = {
    "8bit": quantization.float_qparams_weight_only_qconfig,
    "4bit": quantization.float_qparams_weight_only_qconfig_4bit,
}
_LSTM = functools.partial(nn.LSTM, 8, 6, 2, bidirectional=True)
_CONVOLUTIONS = {1: (2, 4, 9), 2: (2, 4, 9, 7), 3: (2, 4, 5, 6, 7)}


def _convolution(kind: str, count: int) -> nn.Module:
    layer: nn.Module = getattr(nn, f"{kind}{count}d")(4, 6, 3, stride=2, padding=1, groups=2)
    return layer


def _with_relu(count: int) -> nn.Module:
    layer: nn.Module = getattr(intrinsic, f"ConvReLU{count}d")(_convolution("Conv", count), nn.ReLU())
    return layer


CASES = [
    _static("linear", lambda: nn.Linear(8, 5), 3, 4, 8),
    _static("linear_relu", _linear_relu, 7, 8, per_channel=False),
    *(
        case
        for n, shape in _CONVOLUTIONS.items()
        for case in (
            _static(f"conv{n}d", functools.partial(_convolution, "Conv", n), *shape),
            _static(f"conv{n}d_relu", functools.partial(_with_relu, n), *shape, per_channel=False),
            _static(
                f"conv_transpose{n}d", functools.partial(_convolution, "ConvTranspose", n), *shape, per_channel=False
            ),
        )
    ),
    _dynamic("linear_dynamic", lambda: nn.Linear(8, 5), _inputs(3, 4, 8), quantization.per_channel_dynamic_qconfig),
    _dynamic("linear_relu_dynamic", _linear_relu, _inputs(3, 8), _INT8),
    _dynamic("linear_dynamic_fp16", lambda: nn.Linear(8, 5), _inputs(3, 8), _HALF),
    _dynamic("linear_relu_dynamic_fp16", _linear_relu, _inputs(3, 8), _HALF),
    _dynamic("lstm", _LSTM, _inputs(5, 3, 8), _INT8),
    _dynamic("lstm_fp16", _LSTM, _inputs(5, 3, 8), _HALF),
    _dynamic("gru", lambda: nn.GRU(8, 6, 2, batch_first=True), _inputs(3, 5, 8), _INT8),
    _dynamic("lstm_cell", lambda: nn.LSTMCell(8, 6), _inputs(3, 8), _INT8),
    _dynamic("gru_cell", lambda: nn.GRUCell(8, 6), _inputs(3, 8), _INT8),
    _dynamic("rnn_tanh_cell", lambda: nn.RNNCell(8, 6), _inputs(3, 8), _INT8),
    _dynamic("rnn_relu_cell", lambda: nn.RNNCell(8, 6, nonlinearity="relu"), _inputs(3, 8), _INT8),
    _dynamic(
        "embedding_byte",
        lambda: nn.Embedding(10, 8),
        lambda make: sample(make.index(2, 3, high=10)),
        _ROWS["8bit"],
        [torch.int64],
    ),
    OpCase(
        "quantized.embedding_4bit",
        embeddings.embedding,
        op=lambda index: torch.ops.quantized.embedding_4bit(_four_bit_table(), index),
        samples=_indices,
        dtypes=[torch.int64],
    ),
    *(
        _dynamic(
            f"embedding_bag_{bits}",
            lambda: nn.EmbeddingBag(10, 8, mode="sum"),
            _bags,
            config,
            [torch.int64],
            _with_rising_offsets,
        )
        for bits, config in _ROWS.items()
    ),
]
