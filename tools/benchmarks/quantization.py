"""The time of quantized files in ONNX Runtime, against the float32 file and against what its own quantizer makes of it.

Each ratio is of the least CPU times of files that take turns in one process, on one thread. The error is that of the
file against the quantized model in PyTorch, in a session with the default options.
"""

from __future__ import annotations

import argparse
import copy
import logging
import os
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnx
import onnxruntime
import torch
from onnxruntime import quantization as peer
from torch import nn
from torch.ao import quantization as eager
from torch.ao.quantization import quantize_fx
from torchao import quantization as ao
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86
from torchvision import models

from atenforge.converters.api import export
from atenforge.ops.core.dtypes import INT4

Quantizer = Callable[[nn.Module, torch.Tensor], nn.Module]
PeerQuantizer = Callable[[Path, Path, torch.Tensor], None]


class Method(NamedTuple):
    ours: Quantizer
    peers: PeerQuantizer


def _static(model: nn.Module, x: torch.Tensor) -> nn.Module:
    prepared = quantize_fx.prepare_fx(model, eager.get_default_qconfig_mapping("x86"), (x,))
    prepared(x)
    return quantize_fx.convert_fx(prepared)


def _pt2e(**options: bool) -> Quantizer:
    def quantize(model: nn.Module, x: torch.Tensor) -> nn.Module:
        quantizer = x86.X86InductorQuantizer().set_global(x86.get_default_x86_inductor_quantization_config(**options))
        prepared = quantize_pt2e.prepare_pt2e(torch.export.export(model, (x,)).module(check_guards=False), quantizer)
        prepared(x)
        converted: nn.Module = quantize_pt2e.convert_pt2e(prepared)
        return converted

    return quantize


def _by_config(config: Any) -> Quantizer:
    def quantize(model: nn.Module, x: torch.Tensor) -> nn.Module:
        ao.quantize_(model, config)
        return model

    return quantize


class _Calibration(peer.CalibrationDataReader):
    def __init__(self, x: torch.Tensor) -> None:
        self._feeds = iter([{"x": x.numpy()}])

    def get_next(self) -> Any:
        return next(self._feeds, None)


def _peer_static(source: Path, target: Path, x: torch.Tensor) -> None:
    peer.quantize_static(source, target, _Calibration(x), per_channel=True, activation_type=peer.QuantType.QUInt8)


def _peer_dynamic(source: Path, target: Path, x: torch.Tensor) -> None:
    peer.quantize_dynamic(source, target, per_channel=True)


def _peer_weights(bits: int, block: int) -> PeerQuantizer:
    def quantize(source: Path, target: Path, x: torch.Tensor) -> None:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(onnx.load(source), bits, block, is_symmetric=True, accuracy_level=4)
        quantizer.process()
        onnx.save(quantizer.model.model, target)

    return quantize


_STATIC = {"torch.ao static": Method(_static, _peer_static), "pt2e static": Method(_pt2e(), _peer_static)}
_FOR_MATRICES = _STATIC | {
    "torch.ao dynamic": Method(lambda model, x: eager.quantize_dynamic(model), _peer_dynamic),
    "pt2e dynamic": Method(_pt2e(is_dynamic=True), _peer_dynamic),
    "torchao dynamic": Method(_by_config(ao.Int8DynamicActivationInt8WeightConfig()), _peer_dynamic),
    "torchao int8 weights": Method(_by_config(ao.Int8WeightOnlyConfig()), _peer_weights(8, 128)),
    "torchao int4 weights": Method(_by_config(ao.IntxWeightOnlyConfig(INT4, ao.PerGroup(32))), _peer_weights(4, 32)),
}


def _cases() -> Iterator[tuple[str, nn.Module, torch.Tensor, Method]]:
    torch.manual_seed(0)
    layers = [layer for sizes in ((768, 3072), (3072, 768)) * 2 for layer in (nn.Linear(*sizes), nn.ReLU())]
    perceptron, resnet = nn.Sequential(*layers[:-1]).eval(), models.resnet18().eval()
    # pt2e's quantizer fails on ops in place, and on a module that is called twice. Tracing replaces the sums.
    for owner in [module for module in resnet.modules() if hasattr(module, "relu")]:
        del owner.relu
        owner.relu = nn.functional.relu
    for name, model, x, methods in (
        ("perceptron, 1 token", perceptron, torch.randn(1, 1, 768), _FOR_MATRICES),
        ("perceptron, 128 tokens", perceptron, torch.randn(1, 128, 768), _FOR_MATRICES),
        ("ResNet-18", torch.fx.symbolic_trace(resnet), torch.randn(1, 3, 224, 224), _STATIC),
    ):
        yield from ((f"{name}: {kind}", model, x, method) for kind, method in methods.items())


def _session(path: Path, optimized: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(optimized)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _least_seconds(sessions: list[onnxruntime.InferenceSession], feeds: dict[str, Any], turns: int) -> list[float]:
    times: list[list[float]] = [[] for _ in sessions]
    for _ in range(turns):
        for session, taken in zip(sessions, times, strict=True):
            for _ in range(3):  # The first brings the weights into the cache.
                start = time.thread_time()
                session.run(None, feeds)
                taken.append(time.thread_time() - start)
    return [*map(min, times)]


def _measure(model: nn.Module, x: torch.Tensor, method: Method, turns: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        floats, folded, ours, peers = (Path(folder, f"{name}.onnx") for name in ("floats", "folded", "ours", "peers"))
        quantized = method.ours(copy.deepcopy(model), x)
        for source, path in (model, floats), (quantized, ours):
            export(source, (x,), path, input_names=["x"], external_data=False)
        if x.ndim == 4:  # The peer's manual asks for batch norms to be folded first.
            _session(floats, folded)
        method.peers(folded if folded.exists() else floats, peers, x)
        sessions, feeds = [*map(_session, (ours, floats, peers))], {"x": x.numpy()}
        seconds, of_floats, of_peer = _least_seconds(sessions, feeds, turns)
        expected, actual = quantized(x), torch.from_numpy(sessions[0].run(None, feeds)[0])
    error = (actual - expected).norm() / expected.norm()
    ratios = f"{seconds / of_floats:.2f} of float32's time, {seconds / of_peer:.2f} of the peer's"
    return f"{seconds * 1e3:.2f} ms, {ratios}, error {error:.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression on the rows' names")
    parser.add_argument("--turns", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with torch.no_grad():
        for name, model, x, method in _cases():
            if re.search(options.only, name):
                print(f"{name}: {_measure(model, x, method, options.turns)}", flush=True)


if __name__ == "__main__":
    main()
