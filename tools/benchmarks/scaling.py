"""How the time from a captured program to a file grows with ten times the layers, against torch.onnx.export."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import torch

from .isolation import EXPORTERS, cpu_seconds, isolated, warm_up


class _Layer(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.linear = torch.nn.LayerNorm(32), torch.nn.Linear(32, 32)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x + self.linear(self.norm(x)).relu_()).view(-1, 32)


def _seconds(exporter: str, layers: int) -> float:
    model = torch.nn.Sequential(*(_Layer() for _ in range(layers))).eval()
    program = torch.export.export(model, (torch.ones(2, 32),))
    with tempfile.TemporaryDirectory() as folder:
        return cpu_seconds(EXPORTERS[exporter], program, (), Path(folder, "model.onnx"), verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=60)
    layers = parser.parse_args().layers
    warm_up()
    for exporter in EXPORTERS:
        small, large = (isolated(_seconds, exporter, count) for count in (layers, 10 * layers))
        print(f"{exporter}: {small:.2f} s, then {large:.2f} s: {large / small:.1f} times", flush=True)


if __name__ == "__main__":
    main()
