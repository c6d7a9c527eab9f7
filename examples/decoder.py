"""Greedy decoding with a key-value cache, exported with its loop as one file.

    atenforge export examples.decoder:build -o decoder.onnx --verify \\
        --min-shapes prompt:1 --opt-shapes prompt:4 --max-shapes prompt:16
"""

from __future__ import annotations

import torch
from torch import nn

END_TOKEN = 0
WIDTH = 32


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.project = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU())

    def forward(self, x: torch.Tensor, cache: dict[str, torch.Tensor]) -> torch.Tensor:
        """`x` is the whole prompt, or one new token."""
        query, key, value = self.project(self.norm(x)).chunk(3, dim=-1)
        cache["keys"], cache["values"] = torch.cat([cache["keys"], key]), torch.cat([cache["values"], value])
        x = x + nn.functional.scaled_dot_product_attention(query, cache["keys"], cache["values"], is_causal=len(x) > 1)
        return x + self.mix(x)


class GreedyDecoder(nn.Module):
    def __init__(self, vocabulary: int = 20, most_new_tokens: int = 24) -> None:
        super().__init__()
        self.most_new_tokens = most_new_tokens
        self.embedding, self.head = nn.Embedding(vocabulary, WIDTH), nn.Linear(WIDTH, vocabulary)
        self.blocks = nn.ModuleList(Block() for _ in range(2))

    def forward(self, prompt: torch.Tensor) -> torch.Tensor:
        caches = [{"keys": torch.zeros(0, WIDTH), "values": torch.zeros(0, WIDTH)} for _ in self.blocks]
        tokens, answer = prompt, []
        for _ in range(self.most_new_tokens):
            x = self.embedding(tokens)
            for block, cache in zip(self.blocks, caches, strict=True):
                x = block(x, cache)
            tokens = self.head(x[-1:]).argmax(-1)
            answer.append(tokens)
            if tokens.item() == END_TOKEN:
                break
        return torch.cat(answer)


def build() -> tuple[nn.Module, tuple[torch.Tensor]]:
    """The model, with random weights, and its example inputs."""
    torch.manual_seed(0)
    return GreedyDecoder().eval(), (torch.tensor([5, 9, 2, 7]),)
