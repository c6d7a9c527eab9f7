"""Small float networks to quantize, each with inputs of several sizes."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import nn


class Network(NamedTuple):
    model: nn.Module
    inputs: list[torch.Tensor]  # The first is the example.
    axes: tuple[int, ...]  # Those that vary.

    def weights(self) -> int:
        return sum(x.numel() for x in self.model.parameters() if x.ndim > 1)


def perceptron() -> Network:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 64, bias=False)).eval()
    return Network(model, [torch.randn(n, 256) for n in (4, 1, 9)], (0,))


def token_perceptron() -> Network:
    return perceptron()._replace(inputs=[torch.randn(*shape, 256) for shape in ((2, 5), (1, 1), (3, 7))], axes=(0, 1))


def convolutions() -> Network:
    torch.manual_seed(0)
    features = nn.Conv2d(3, 48, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(48, 64, 3, padding=1), nn.ReLU()
    model = nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 64)).eval()
    # Each mean is over an odd number of levels, so none lies halfway between two, where the last bit would decide.
    return Network(model, [torch.randn(n, 3, h, w) for n, h, w in ((2, 6, 10), (1, 11, 7), (3, 14, 6))], (0, 2, 3))


def embedding() -> Network:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(500, 64), nn.Tanh()).eval()
    return Network(model, [torch.randint(500, shape) for shape in ((2, 5), (1, 1), (3, 7))], (0, 1))
