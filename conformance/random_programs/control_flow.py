"""Draws a program of nested branches and loops, with `break`, `continue`, early returns and writes in place.

It has five variables: the matrix `m`, whose number of rows may change, the vector `v`, the ints `n` and `k`, and the
list of vectors `kept`. Values stay small whole numbers, so that any difference from eager Python is a fault.
"""

from __future__ import annotations

import dataclasses
import random

import torch

_DEEPEST_BLOCK = 3
_RESULTS = "m, v, n + 10 * k, torch.stack(kept)"
_PROLOGUE = ["m, v, n, k, kept = x.clone(), x[0].clone(), len(x), 0, [x[-1].clone()]"]

# In each, {int} stands for an expression that gives an int, and {row} for one that gives a vector.
_STATEMENTS = [
    "v = (v + {row}) % 7 - 3",
    "v = ({row} * {int}) % 5",
    "v = v.roll(1)",
    "m = (m + v) % 5 - 2",
    "m = torch.cat([m, {row}[None]])[-6:]",
    "m = m[: max(len(m) // 2, 1)].clone()",
    "m[{int} % len(m)] = {row} + 1",
    "m.neg_()",
    "n = ({int} + n) % 9",
    "k += 1",
    "n, k = k % 5, n",
    "n = {int} if {condition} else {int}",
    "kept.append({row} + 1)",
    "kept += [row * 2 for row in m if row[0] > 0]",
    "k = sum(e > 0 for e in m[:, 1].tolist())",
]
_INTS = ["n", "k", "len(m)", "len(x)", "len(kept)", "2", "int(v[0])", "min(n, 3)", "int((m > 0).sum())"]
_ROWS = ["v", "m[0]", "m[-1]", "x[n % len(x)]", "kept[-1]", "m.amax(0)"]
_CONDITIONS = [
    "v.sum() > 0",
    "{row}[1] < 0",
    "(m == 2).any()",
    "{int} % 2 == 0",
    "{int} > {int}",
    "len(x) == 1",
    "not ({condition})",
    "({condition} and {condition})",
    "({condition} or {condition})",
    "0 < {int} <= 3",
]


def inputs(seed: int) -> tuple[torch.Tensor]:
    return (torch.randint(-3, 4, (seed % 6 + 1, 3), generator=torch.Generator().manual_seed(seed)).float(),)


def draw(seed: int) -> str:
    """The source of a function `program(x)`."""
    body = [*_PROLOGUE, *_Scope(random.Random(seed)).block(4), f"return {_RESULTS}"]
    return "\n".join(["def program(x):", *_indented(body)]) + "\n"


@dataclasses.dataclass(frozen=True)
class _Scope:
    rng: random.Random
    depth: int = 0
    in_loop: bool = False
    # The variables of the loops around it.
    ints: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()

    def block(self, most: int) -> list[str]:
        kinds = [self._simple] * (1 + self.depth) + [self._branch, self._loop] * (self.depth < _DEEPEST_BLOCK)
        return [line for _ in range(self.rng.randint(most // 2, most)) for line in self.rng.choice(kinds)()]

    def _filled(self, template: str) -> str:
        options = {"{int}": [*_INTS, *self.ints * 3], "{row}": [*_ROWS, *self.rows * 3], "{condition}": _CONDITIONS}
        while hole := next((hole for hole in options if hole in template), None):
            template = template.replace(hole, self.rng.choice(options[hole]), 1)
        return template

    def _simple(self) -> list[str]:
        return [self._filled(self.rng.choice(_STATEMENTS))]

    def _branch(self) -> list[str]:
        inner, lines = dataclasses.replace(self, depth=self.depth + 1), []
        others = self.rng.choice([[], ["else:"], ["elif {condition}:"], ["elif {condition}:", "else:"]])
        exits = [f"return {_RESULTS}", *["break", "continue"] * 2 * self.in_loop]
        for header in ["if {condition}:", *others]:
            ending = [self.rng.choice(exits)] if self.rng.random() < 0.3 else []
            lines += [self._filled(header), *_indented(inner.block(2) + ending)]
        return lines

    def _loop(self) -> list[str]:
        i, row = f"i{self.depth}", f"row{self.depth}"
        header, rows = self.rng.choice(
            [
                ([f"for {i} in range({{int}} % 4):"], ()),
                ([f"for {i} in range(len(x) - 1, 0, -2):"], ()),
                ([f"for {i} in range(2):"], ()),
                ([f"for {i} in v.long().tolist():"], ()),
                ([f"for {i}, {row} in enumerate(x):"], (row,)),
                ([f"for {i}, {row} in zip(range(n), m.clone()):"], (row,)),
                ([f"{i} = 0", f"while {i} < 3 and {{condition}}:", f"    {i} += 1"], ()),
            ]
        )
        inner = _Scope(self.rng, self.depth + 1, True, (*self.ints, i), (*self.rows, *rows))
        otherwise = ["else:", *_indented(self._simple())] if self.rng.random() < 0.2 else []
        return [*map(self._filled, header), *_indented(inner.block(2)), *otherwise]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
