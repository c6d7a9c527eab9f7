"""Peak memory while exporting a large model, as a multiple of its weights, against torch.onnx.export."""

from __future__ import annotations

import argparse
import re
import tempfile
from pathlib import Path

import torch

from .isolation import EXPORTERS, isolated, warm_up

_WIDTH = 4096


def _resident_bytes(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def _peak_over_weights(exporter: str, gigabytes: float) -> float:
    before = _resident_bytes("VmRSS")
    layers = round(gigabytes * 1e9 / (4 * _WIDTH**2))
    model = torch.nn.Sequential(*(torch.nn.Linear(_WIDTH, _WIDTH) for _ in range(layers))).eval()
    with tempfile.TemporaryDirectory() as folder:
        EXPORTERS[exporter](model, (torch.ones(2, 3, _WIDTH),), Path(folder, "model.onnx"), verbose=False)
    return (_resident_bytes("VmHWM") - before) / sum(weight.nbytes for weight in model.parameters())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3)
    gigabytes = parser.parse_args().gigabytes
    warm_up()
    for exporter in EXPORTERS:
        print(f"{exporter}: {isolated(_peak_over_weights, exporter, gigabytes):.2f} times the weights", flush=True)


if __name__ == "__main__":
    main()
