"""Export time and inference time of real architectures with random weights, against torch.onnx.export."""

from __future__ import annotations

import argparse
import re
import statistics
import tempfile
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torchvision
import transformers

from .isolation import EXPORTERS, cpu_seconds, isolated, warm_up

_VISION = ("resnet50", "mobilenet_v3_small", "efficientnet_b0", "convnext_tiny", "vit_b_32")
_SIZES = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 6, "num_attention_heads": 8}
_LANGUAGE = {"bert": _SIZES, "gpt2": {"n_embd": 256, "n_layer": 6, "n_head": 8}, "llama": _SIZES}


class _Encoder(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(name, vocab_size=2000, use_cache=False, **_LANGUAGE[name])
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


def _build(name: str) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...], Any]:
    torch.manual_seed(0)
    auto = torch.export.Dim.AUTO
    if name in _VISION:
        return torchvision.models.get_model(name).eval(), (torch.randn(2, 3, 224, 224),), ({0: auto},)
    inputs = (torch.randint(3, 2000, (2, 128)), torch.ones(2, 128, dtype=torch.int64))
    return _Encoder(name).eval(), inputs, ({0: auto, 1: auto},) * 2


def _capture_seconds(name: str) -> float:
    model, inputs, shapes = _build(name)
    return cpu_seconds(torch.export.export, model, inputs, dynamic_shapes=shapes)


def _export_seconds(name: str, exporter: str, path: Path) -> float:
    model, inputs, shapes = _build(name)
    return cpu_seconds(EXPORTERS[exporter], model, inputs, path, dynamic_shapes=shapes, verbose=False)


def _inference_ratio(name: str, ours: Path, peer: Path) -> float:
    """The best of 15 runs of each, taken in turns, so that a busy moment hits both."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(path, options) for path in (ours, peer)]
    inputs = _build(name)[1]
    feeds = [{v.name: x.numpy() for v, x in zip(s.get_inputs(), inputs, strict=True)} for s in sessions]
    rounds = [[cpu_seconds(s.run, None, feed) for s, feed in zip(sessions, feeds, strict=True)] for _ in range(15)]
    our_time, peer_time = map(min, zip(*rounds, strict=True))
    return our_time / peer_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression on the models' names")
    pattern = parser.parse_args().only
    warm_up()
    print(f"{'model':20}{'export: speed-up':>18}{'ours / capture':>18}{'inference: ours / peer':>24}")
    rows = []
    for name in (name for name in (*_VISION, *_LANGUAGE) if re.search(pattern, name)):
        with tempfile.TemporaryDirectory() as folder:
            paths = {exporter: Path(folder, f"{exporter}.onnx") for exporter in EXPORTERS}
            ours, peer = (isolated(_export_seconds, name, exporter, path) for exporter, path in paths.items())
            capture = isolated(_capture_seconds, name)
            rows.append((peer / ours, ours / capture, isolated(_inference_ratio, name, *paths.values())))
        print("{:20}{:18.2f}{:18.2f}{:24.2f}".format(name, *rows[-1]), flush=True)
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print("{:20}{:18.2f}{:18.2f}{:24.2f}".format("geometric mean", *means))


if __name__ == "__main__":
    main()
