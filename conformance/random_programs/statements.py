"""Draws one statement of a program: a view, a write or a computation on the variables that exist so far.

Values stay small whole numbers, so that every dtype holds them exactly and any difference is a fault.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping

import torch

_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
_SIZES = ("rows", "cols", "rows // 2", "cols % 3", "(rows - cols) % 4", "min(rows, cols)", "max(cols - 4, 0)")


class Draw:
    """The random parts of a statement about the variable `x`."""

    def __init__(self, rng: random.Random, variables: Mapping[str, torch.Tensor]) -> None:
        self.rng, self._names = rng, list(variables)
        self.x = rng.choice(self._names[-3:] + self._names)
        self._rank = max(variables[self.x].ndim, 1)
        self.dim = rng.randrange(self._rank)

    def one_of(self, *options: object) -> object:
        return self.rng.choice(options)

    def other(self) -> str:
        return self.rng.choice(self._names)

    def other_dim(self) -> int:
        return self.rng.randrange(self._rank)

    def number(self) -> int:
        return self.rng.randint(0, 3)

    def dtype(self) -> str:
        return f"torch.{self.rng.choice(_DTYPES)}"

    def size(self) -> str:
        return f"({self.rng.choice(_SIZES)})"

    def bound(self) -> object:
        """It may be minus zero, or change its sign with the sizes."""
        return self.one_of("", self.rng.randint(-5, 9), self.size(), f"-{self.size()}", f"{self.size()} - 4")

    def index(self) -> str:
        part = self.one_of(f"{self.bound()}:{self.bound()}", f"{self.bound()}::2", f"{self.bound()}:", 0, -1, None)
        return ":, " * self.dim + str(part)


Template = Callable[[Draw], str]

VIEWS: list[Template] = [
    lambda d: f"{d.x}[{d.index()}]",
    lambda d: f"{d.x}[{d.index()}]",
    lambda d: f"{d.x}.transpose({d.dim}, {d.other_dim()})",
    lambda d: f"{d.x}.to({d.x}.dtype)",
    lambda d: f"{d.x}.tensor_split({d.one_of(2, [1, -1])}, {d.dim})[{d.one_of(0, 1)}]",
    lambda d: f"{d.x}.diagonal({d.one_of(-1, 0, 1)}, {d.dim}, {d.other_dim()})",
    lambda d: f"{d.x}.unfold({d.dim}, 2, 2)",
    lambda d: f"{d.x}.{d.one_of('flatten', 'contiguous', 'detach')}()",
    lambda d: f"{d.x}.narrow({d.dim}, 0, {d.x}.shape[{d.dim}] // 2)",
]
WRITES: list[Template] = [
    lambda d: f"{d.x}[{d.index()}] = {d.one_of(d.number(), d.size())}",
    lambda d: f"{d.x}[{d.index()}] += {d.number()}",
    lambda d: f"{d.x}.{d.one_of('add_', 'copy_')}({d.other()}.clone())",
    lambda d: f"{d.x}.copy_({d.x}.flip({d.dim}))",
    lambda d: f"{d.x}.masked_fill_({d.x} > 1, {d.number()})",
    lambda d: f"torch.add({d.x}.clone(), 1, out={d.x})",
    lambda d: f"{d.x}.{d.one_of('zero_', 'neg_', 'tril_')}()",
]
COMPUTATIONS: list[Template] = [
    lambda d: f"{d.x} {d.one_of('+', '-', '*', '==', '<')} {d.one_of(d.other(), d.number(), d.size())}",
    lambda d: f"{d.x}.to({d.dtype()})",
    lambda d: f"{d.x}.long() {d.one_of('%', '//')} {d.one_of(3, d.size(), f'{d.x}.shape[{d.dim}]')}",
    lambda d: f"{d.x}.{d.one_of('sum', 'amax', 'any', 'argmin', 'cumsum', 'flip', 'count_nonzero')}({d.dim})",
    lambda d: f"{d.x}.sum({d.dim}) * {d.x}.shape[{d.dim}]",
    lambda d: f"torch.cat([{d.x}[{d.index()}], {d.other()}], {d.dim})",
    lambda d: f"{d.x}.roll({d.size()}, {d.dim})",
    lambda d: f"{d.x}.sort({d.dim}).values",
    lambda d: f"{d.x} + torch.arange({d.x}.shape[-1])",
    lambda d: f"{d.x}.float() @ {d.other()}.float().mT",
    lambda d: f"{d.x}[{d.x} > 0].sum()",
    lambda d: f"torch.where({d.x} > 0, {d.other()}, {d.number()})",
    lambda d: f"torch.nn.functional.pad({d.x}, ({d.one_of(-1, 0, 1)}, {d.size()}))",
]
