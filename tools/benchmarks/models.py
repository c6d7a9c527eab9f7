"""Export time and inference time of real architectures with random weights, against torch's two exporters."""

from __future__ import annotations

import argparse
import re
import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torchvision
import transformers

from .isolation import EXPORTERS, cpu_seconds, export_by_tracing, isolated, warm_up

_VISION = ("resnet50", "mobilenet_v3_small", "efficientnet_b0", "convnext_tiny", "vit_b_32")
# BERT base, GPT-2 and the Llama of 135 million weights.
_LANGUAGE: dict[str, dict[str, int]] = {
    "bert": {},
    "gpt2": {},
    "llama": {
        "vocab_size": 49152,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 30,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
    },
}
_EXPORTERS = EXPORTERS | {"legacy": export_by_tracing}
_COLUMNS = ("export / legacy", "export / peer", "inference / legacy", "inference / peer")


class _Encoder(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(name, use_cache=False, **_LANGUAGE[name])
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


def _export_seconds(name: str, exporter: str, path: Path) -> float:
    model, inputs, shapes = _build(name)
    return cpu_seconds(_EXPORTERS[exporter], model, inputs, path, dynamic_shapes=shapes, verbose=False)


def _inference_seconds(name: str, paths: dict[str, Path]) -> dict[str, float]:
    """The best of 15 runs of each, taken in turns, so that a busy moment hits all."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(path, options) for path in paths.values()]
    inputs = _build(name)[1]
    feeds = [{v.name: x.numpy() for v, x in zip(s.get_inputs(), inputs, strict=True)} for s in sessions]
    rounds = [[cpu_seconds(s.run, None, feed) for s, feed in zip(sessions, feeds, strict=True)] for _ in range(15)]
    return dict(zip(paths, map(min, zip(*rounds, strict=True)), strict=True))


def _ratios(name: str) -> list[float]:
    """Our time over the others', in the order of the columns."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {exporter: Path(folder, f"{exporter}.onnx") for exporter in _EXPORTERS}
        export = {exporter: isolated(_export_seconds, name, exporter, path) for exporter, path in paths.items()}
        inference = isolated(_inference_seconds, name, paths)
    return [seconds["atenforge"] / seconds[other] for seconds in (export, inference) for other in ("legacy", "peer")]


def _print_row(label: str, cells: Iterable[str]) -> None:
    print(f"{label:20}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression on the models' names")
    pattern = parser.parse_args().only
    warm_up()
    _print_row("model", _COLUMNS)
    rows = []
    for name in (name for name in (*_VISION, *_LANGUAGE) if re.search(pattern, name)):
        rows.append(_ratios(name))
        _print_row(name, (f"{ratio:.2f}" for ratio in rows[-1]))
    _print_row("geometric mean", (f"{statistics.geometric_mean(column):.2f}" for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
