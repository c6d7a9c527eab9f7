"""A small decoder with a cache, in the shapes that the common language models have."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

HEADS, WIDTH, LAYERS = 4, 16, 3
SHAPES = ({0: "batch", 1: "new"}, {0: "batch", 1: "total"}, [{0: "batch", 2: "past"}] * (2 * LAYERS))


@dataclasses.dataclass(frozen=True)
class Design:
    key_heads: int = 2
    turned: int = WIDTH  # How much of a head is rotated.
    head_norms: bool = False
    one_projection: bool = False
    window: int | None = None  # Of the first layer.
    additive_mask: bool = False
    skips_padding: bool = False  # Whether each sequence counts its own positions.


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.offset = nn.Parameter(torch.randn(width) / 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * (1 + self.offset)


def rotate(x: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
    count = angles.shape[-1]
    head = x[..., :count]
    turned = head * angles.cos() + torch.cat([-head[..., count // 2 :], head[..., : count // 2]], -1) * angles.sin()
    return torch.cat([turned, x[..., count:]], -1)


class Layer(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, self.widths = design, [HEADS * WIDTH, *[design.key_heads * WIDTH] * 2]
        widths = [sum(self.widths)] if design.one_projection else self.widths
        self.projections = nn.ModuleList(nn.Linear(HEADS * WIDTH, width) for width in widths)
        self.norm, self.output = Norm(HEADS * WIDTH), nn.Linear(HEADS * WIDTH, HEADS * WIDTH)
        self.head_norm = Norm(WIDTH) if design.head_norms else nn.Identity()

    def forward(
        self, x: torch.Tensor, angles: torch.Tensor, seen: torch.Tensor, past: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        parts = [project(self.norm(x)) for project in self.projections]
        parts = parts[0].split(self.widths, -1) if self.design.one_projection else parts
        query, key, value = (part.unflatten(-1, (-1, WIDTH)).transpose(1, 2) for part in parts)
        query, key = rotate(self.head_norm(query), angles), rotate(self.head_norm(key), angles)
        present = [torch.cat(pair, 2) for pair in zip(past, (key, value), strict=True)]
        copies = HEADS // self.design.key_heads
        keys, values = (y[:, :, None].expand(-1, -1, copies, -1, -1).flatten(1, 2) for y in present)
        mixed = functional.scaled_dot_product_attention(query, keys, values, seen)
        return x + self.output(mixed.transpose(1, 2).flatten(2)), present


class Decoder(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, self.embedding = design, nn.Embedding(100, HEADS * WIDTH)
        self.layers, self.norm = nn.ModuleList(Layer(design) for _ in range(LAYERS)), Norm(HEADS * WIDTH)

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, past: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        keys = torch.arange(past[0].shape[2] + ids.shape[1])
        queries = torch.arange(ids.shape[1])[:, None] + past[0].shape[2]
        counted = mask.cumsum(1)[:, queries[:, 0]][:, None, :, None] if self.design.skips_padding else queries
        angles = counted * 0.8 ** torch.arange(self.design.turned // 2)
        seen = (keys <= queries) & mask.bool()[:, None, None, :]
        x, presents = self.embedding(ids), []
        for i, layer in enumerate(self.layers):
            own = seen & (queries - keys < self.design.window) if self.design.window and i == 0 else seen
            own = torch.where(own, 0.0, torch.finfo().min) if self.design.additive_mask else own
            x, present = layer(x, torch.cat([angles, angles], -1), own, past[2 * i : 2 * i + 2])
            presents += present
        return functional.linear(self.norm(x), self.embedding.weight), presents


def padded_inputs(
    batch: int, new: int, past: int, key_heads: int = 2, layers: int = LAYERS
) -> tuple[torch.Tensor, torch.Tensor, list[torch.Tensor]]:
    """In a batch, the first sequence is padded on the left and the last on the right."""
    mask = torch.ones(batch, past + new, dtype=torch.int64)
    if batch > 1:
        mask[0, :3] = mask[-1, -2:] = 0
    cache = [torch.randn(batch, key_heads, past, WIDTH) for _ in range(2 * layers)]
    return torch.randint(3, 50, (batch, new)), mask, cache


def runs(key_heads: int = 2, layers: int = LAYERS) -> list[tuple[torch.Tensor, torch.Tensor, list[torch.Tensor]]]:
    sizes = [(2, 4, 5), (3, 6, 0), (2, 1, 9), (1, 1, 0), (1, 7, 3)]
    return [padded_inputs(*size, key_heads, layers) for size in sizes]
