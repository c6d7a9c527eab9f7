"""op_db has no quantized tensors, and a file has none as inputs. Each sample quantizes its own, and gives levels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional

from atenforge.conformance import Make, OpCase, Results, Sample, onnxruntime_version, sample, torch_version

_OPS = torch.ops.quantized
_FLOAT = [torch.float32]
_GRID = (0.07, 121)
_OUT = (0.11, 100)
_WEIGHTS = torch.tensor([0.5, -1.5, 2.0, 1.0]), torch.tensor([0.1, 0.2, -3.0, 0.0])
_STATISTICS = torch.tensor([0.3, -0.2, 1.0, 0.0]), torch.tensor([4.0, 9.0, 2.5, 20.0])

Function = Callable[..., Any]


def quantized(x: torch.Tensor, scale: float = _GRID[0], zero_point: int = _GRID[1]) -> torch.Tensor:
    return torch.quantize_per_tensor(x, scale, zero_point, torch.quint8)


def with_grid(y: Any) -> Any:
    """The levels of a quantized result, and the values that two of them stand for."""
    if not isinstance(y, torch.Tensor):
        return [with_grid(part) for part in y]
    if not y.is_quantized:
        return y
    ends = torch._make_per_tensor_quantized_tensor(
        torch.arange(2).to(y.int_repr().dtype), y.q_scale(), y.q_zero_point()
    )
    return y.int_repr(), ends.dequantize()


def nearly_the_same_levels(results: Results) -> None:
    """PyTorch's kernels round in their own order, which now and then gives the next level."""
    for actual, expected in zip(results.actual, results.expected, strict=True):
        if expected.is_floating_point():
            results.assert_close(actual, expected)
            continue
        steps = (actual.int() - expected.int()).abs()
        assert not (steps > 1).any(), f"a level is {int(steps.max())} steps away"
        assert steps.sum() <= 2 + steps.numel() // 20, f"{int(steps.sum())} of {steps.numel()} levels differ"


def _case(name: str, function: Function, shape: tuple[int, ...] = (2, 4, 6, 7), **options: Any) -> OpCase:
    def op(x: torch.Tensor) -> Any:
        return with_grid(function(quantized(x)))

    reached = [f"aten::{op}" for op in _SHARED[name].split()] if name in _SHARED else [_own_overload(name)]
    return OpCase(
        f"quantized.{name}", *reached, op=op, samples=lambda make: [sample(make(*shape))], dtypes=_FLOAT, **options
    )


def _rounded_case(name: str, op: Function) -> OpCase:
    resize = _RESIZES.get(name, _with_four_channels)
    return _case(name, op, comparison=nearly_the_same_levels, resize=resize, fixed_dims=_FIXED.get(name))


def _own_overload(name: str) -> str:
    return f"quantized::{name.removesuffix('_on_a_grid')}"


def _other(x: torch.Tensor) -> torch.Tensor:
    return quantized(x.dequantize().flip(-1), 0.093, 130)


_EXACT: dict[str, Function] = {
    "cat": lambda x: torch.cat([x, x], 1),
    "channel_shuffle": lambda x: functional.channel_shuffle(x, 2),
    "chunk": lambda x: x.chunk(2, 1),
    "clamp": lambda x: [x.clamp(-1.3, 2), x.clamp(max=0.5), _OPS.clamp(x, -1, 1)],
    "clone": lambda x: x.clone().contiguous(),
    "compare": lambda x: [x > 0.3, x == x.flip(0), x <= _other(x)],
    "extremes": lambda x: [x.max(), x.min()],
    "flatten": lambda x: x.flatten(1),
    "hardtanh": lambda x: [functional.hardtanh(x), functional.relu6(x)],
    "index": lambda x: [x[1, :, 1:4], x.index_select(1, torch.arange(2)), x[torch.arange(1)]],
    "max_pool": lambda x: [functional.max_pool2d(x, 3, 2, 1), functional.max_pool1d(x[0], 2)],
    "movement": lambda x: [x.permute(0, 2, 3, 1), x.transpose(1, 2), x[0, 0].t(), x.unsqueeze(1).squeeze(1)],
    "nearest": lambda x: functional.interpolate(x, scale_factor=2),
    "relu": lambda x: [x.relu(), x.clone().relu_()],
    "relu6": lambda x: [_OPS.relu6(x), x.clone(), _OPS.relu6(x, True), x],
    "reshape": lambda x: [x.reshape(-1, 2), x.view(-1), x.unflatten(1, (2, -1)), x[:1].expand(3, -1, -1, -1)],
    "stack": lambda x: torch.stack([x, x], 1),
}
_ROUNDED: dict[str, Function] = {
    "adaptive_avg_pool": lambda x: [functional.adaptive_avg_pool2d(x, size) for size in (1, (2, 3))],
    "avg_pool": lambda x: [functional.avg_pool2d(x, 2), functional.avg_pool2d(x, 3, 2, 1)],
    "bilinear": lambda x: functional.interpolate(x, (9, 11), mode="bilinear"),
    "celu": lambda x: _OPS.celu(x, *_OUT, 0.7),
    "elu": lambda x: _OPS.elu(x, *_OUT, 0.7),
    "gelu": functional.gelu,
    "hardsigmoid": functional.hardsigmoid,
    "hardswish": lambda x: _OPS.hardswish(x, *_OUT),
    "leaky_relu": lambda x: [functional.leaky_relu(x, 0.13), _OPS.leaky_relu(x, 0.13, False, *_OUT)],
    "matmul": lambda x: _OPS.matmul(x, _other(x).transpose(2, 3), 2.1, 128),
    "mean": lambda x: x.mean((2, 3)),
    "pad": lambda x: [functional.pad(x, (1, 2), value=1.0), functional.pad(x, (1, 1, 2, 0), mode="reflect")],
    "prelu": lambda x: _OPS.prelu(x, quantized(x.dequantize()[0, :, 0, 0] / 9, 0.01), *_OUT),
    "sigmoid": lambda x: [x.sigmoid(), _OPS.sigmoid(x, 1 / 200, 3)],
    "softmax": lambda x: _OPS.softmax(x, 1, 1 / 256, 0),
    "tanh": torch.tanh,
    "threshold": lambda x: functional.threshold(x, 0.5, -2.0),
    **{
        name: lambda x, name=name: getattr(_OPS, name)(x, _other(x), *_OUT)
        for name in ("add", "add_relu", "mul", "mul_relu")
    },
    **{
        name: lambda x, name=name: [getattr(_OPS, name)(x, number) for number in (1.3, -20.0)]
        for name in ("add_scalar", "add_scalar_relu", "mul_scalar", "mul_scalar_relu")
    },
    **{
        f"{name}.Scalar": lambda x, name=name: getattr(_OPS, name).Scalar(x, 2.5)
        for name in ("add", "add_relu", "mul", "mul_relu")
    },
    **{
        f"{name}_on_a_grid": lambda x, name=name: getattr(_OPS, name)([x, _other(x)], 1, *_OUT)
        for name in ("cat", "cat_relu")
    },
}
_NORMS: dict[str, Function] = {
    "group_norm": lambda x: _OPS.group_norm(x, 2, *_WEIGHTS, 1e-5, *_OUT),
    "instance_norm": lambda x: _OPS.instance_norm(x, *_WEIGHTS, 1e-5, *_OUT),
    "layer_norm": lambda x: _OPS.layer_norm(x.transpose(1, 3), [4], *_WEIGHTS, 1e-5, *_OUT),
    **{
        f"batch_norm{kind}{end}": lambda x, name=f"batch_norm{kind}{end}", shaped=shaped: getattr(_OPS, name)(
            shaped(x), *_WEIGHTS, *_STATISTICS, 1e-5, *_OUT
        )
        for kind, shaped in (
            ("", torch.clone),
            ("1d", lambda x: x.flatten(2)),
            ("2d", torch.clone),
            ("3d", lambda x: x[..., None]),
        )
        for end in ("", "_relu")
    },
}
# The ordinary ops that a case reaches on quantized tensors. Any other case reaches the `quantized` op of its name.
_SHARED = {
    "adaptive_avg_pool": "adaptive_avg_pool2d",
    "avg_pool": "avg_pool2d",
    "avg_pool.beyond_the_image": "avg_pool2d",
    "bilinear": "upsample_bilinear2d.vec",
    "compare": "gt.Scalar eq.Tensor le.Tensor",
    "extremes": "max min",
    "flatten": "flatten.using_ints",
    "hardtanh": "hardtanh relu6",
    "index": "select.int slice.Tensor index_select index.Tensor",
    "max_pool": "max_pool1d max_pool2d",
    "mean": "mean.dim",
    "movement": "permute transpose.int t unsqueeze squeeze.dim",
    "nearest": "upsample_nearest2d.vec",
    "reshape": "reshape view unflatten.int expand",
    **{
        name: name
        for name in "cat channel_shuffle chunk clamp clone gelu hardsigmoid pad relu stack tanh threshold".split()
    },
}


def _with_four_channels(resized: Sample) -> Sample | None:
    """PyTorch's kernels read past the end of their parameters, and some crash on no elements."""
    return resized if resized.input.shape[1] == 4 and resized.input.numel() else None


def _with_room_for_a_window(resized: Sample) -> Sample | None:
    """A smaller image has a case of its own."""
    return _with_four_channels(resized) if min(resized.input.shape[2:]) > 1 else None


_RESIZES = {"avg_pool": _with_room_for_a_window}
_FIXED = {"instance_norm": "it is a group norm, whose number of groups is fixed"}


def _grids(make: Make) -> Iterator[Sample]:
    for dtype, zero_point in ((torch.quint8, 121), (torch.qint8, -4), (torch.qint32, 0)):
        yield from (sample(x, 0.07, zero_point, dtype) for x in (make(3, 5), make(0)))
        yield sample(torch.arange(-40.5, 40) / 4, 0.25, zero_point, dtype)  # Each lies halfway between two levels.


def _grids_in_tensors(make: Make) -> Iterator[Sample]:
    return (sample(call.input, *map(torch.tensor, call.args[:2]), call.args[2]) for call in _grids(make))


def _channels(make: Make) -> Iterator[Sample]:
    for dtype, dim in ((torch.quint8, 0), (torch.qint8, 1)):
        yield sample(make(3, 3, 5), make(3, low=0.05, high=0.2), make.index(3, high=100), dim, dtype)


def _ranges(make: Make) -> Iterator[Sample]:
    for x in (make(4, 5), make(6, low=1), make(6, high=-1), make(6) * 1e-5, torch.zeros(3), torch.linspace(-3, 4, 9)):
        yield from (sample(x, dtype, is_halved) for dtype in (torch.quint8, torch.qint8) for is_halved in (False, True))


def _levels_and_values(quantize: Function, *args: Any) -> Any:
    x = quantize(*args)
    return x.int_repr(), x.dequantize()


CASES = [
    *(
        OpCase(name, f"aten::{name}", op=functools.partial(_levels_and_values, op), samples=samples, dtypes=_FLOAT)
        for name, op, samples in (
            ("quantize_per_tensor", torch.quantize_per_tensor, _grids),
            ("quantize_per_tensor.tensor_qparams", torch.quantize_per_tensor, _grids_in_tensors),
            ("quantize_per_channel", torch.quantize_per_channel, _channels),
            ("quantize_per_tensor_dynamic", torch.quantize_per_tensor_dynamic, _ranges),
        )
    ),
    OpCase(
        "_make_per_tensor_quantized_tensor",
        "aten::_make_per_tensor_quantized_tensor",
        op=functools.partial(_levels_and_values, torch._make_per_tensor_quantized_tensor),
        samples=lambda make: [sample(make(3, 5), 0.07, 3)],
        dtypes=[torch.uint8, torch.int8],
    ),
    _case(
        "avg_pool.beyond_the_image",
        lambda x: functional.avg_pool2d(x, 2),
        comparison=nearly_the_same_levels,
        resize=_with_four_channels,
    ).xfail(
        reason="on an image smaller than the window PyTorch gives no result, and the runtime one",
        stage="mismatch",
        mode="dynamic",
        enabled_if=onnxruntime_version >= "1.21",
    ),
    *(_case(name, op, resize=_with_four_channels) for name, op in _EXACT.items()),
    *(_rounded_case(name, op) for name, op in (_ROUNDED | _NORMS).items() if name != "bilinear"),
    _rounded_case("bilinear", _ROUNDED["bilinear"]).xfail(
        reason="an image one pixel wide repeats each tie, and this PyTorch breaks many of those the other way",
        stage="mismatch",
        mode="dynamic",
        enabled_if=torch_version < "2.10",
    ),
]
