"""Peak memory while exporting, as a multiple of that of the weights and one eager run, against torch.onnx.export."""

from __future__ import annotations

import argparse
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision

from .isolation import EXPORTERS, isolated, warm_up

_WIDTH = 4096

Example = tuple[torch.nn.Module, torch.Tensor]


def _large_weights(gigabytes: float) -> Example:
    layers = round(gigabytes * 1e9 / (4 * _WIDTH**2))
    return torch.nn.Sequential(*(torch.nn.Linear(_WIDTH, _WIDTH) for _ in range(layers))), torch.ones(2, 3, _WIDTH)


def _large_activations(gigabytes: float) -> Example:
    return torchvision.models.resnet50(), torch.ones(round(32 * gigabytes), 3, 224, 224)


def _resident_bytes(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def _peak(build: Callable[[float], Example], gigabytes: float, exporter: str | None) -> int:
    """Of an eager run if there is no exporter."""
    before = _resident_bytes("VmRSS")
    model, x = build(gigabytes)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        if exporter:
            EXPORTERS[exporter](model.eval(), (x,), Path(folder, "model.onnx"), verbose=False)
        else:
            model.eval()(x)
    return _resident_bytes("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3, help="of the large weights; the batch grows with it too")
    gigabytes = parser.parse_args().gigabytes
    warm_up()
    for label, build in (("large weights", _large_weights), ("large activations", _large_activations)):
        eager = isolated(_peak, build, gigabytes, None)
        for exporter in EXPORTERS:
            ratio = isolated(_peak, build, gigabytes, exporter) / eager
            print(f"{label}, {exporter}: {ratio:.2f} times an eager run's {eager / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
