"""A small image classifier: `atenforge export examples.classifier:build -o classifier.onnx --verify`."""

from __future__ import annotations

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self, classes: int = 10) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.GELU(),
            nn.AdaptiveAvgPool2d(1),
        )
        self.head = nn.Linear(32, classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(images).flatten(1)).softmax(-1)


def build() -> tuple[nn.Module, tuple[torch.Tensor]]:
    """The model and its example inputs."""
    torch.manual_seed(0)
    return Classifier().eval(), (torch.randn(2, 3, 32, 32),)
