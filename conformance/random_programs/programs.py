"""Grows a straight-line program, keeping each statement that PyTorch runs and whose result is well defined."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.conformance.random_programs import statements

Sizes = tuple[int, int]
Variables = dict[str, torch.Tensor]

# No two of these agree by chance. The first is the example's.
USUAL_SIZES: list[Sizes] = [(7, 5), (6, 11), (13, 8)]
SMALL_SIZES: list[Sizes] = [(3, 3), (2, 4), (1, 4), (4, 1), (1, 1), (0, 2), (2, 0)]
_PROLOGUE = ["rows, cols = x.shape", "v0, v1 = x.clone(), y.clone()"]
_LARGEST_VALUE = 100


def inputs(sizes: Sizes) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(hash(sizes))
    x, y = torch.randint(-3, 4, (2, *sizes), generator=generator).float()
    return x.clone(), y.clone()


def draw(seed: int) -> tuple[str, list[Sizes]]:
    """The source of a function `program(x, y)`, and the sizes at which one file must serve it."""
    rng, lines = random.Random(seed), list[str]()
    length, states = rng.randint(4, 12), [_run([], sizes) or {} for sizes in USUAL_SIZES]
    while len(lines) < length:
        templates = rng.choice([statements.VIEWS, statements.WRITES, statements.COMPUTATIONS])
        parts = statements.Draw(rng, states[0])
        line = rng.choice(templates)(parts)
        if templates is not statements.WRITES:
            line = f"v{len(states[0])} = {line}"
        after = [state for sizes in USUAL_SIZES if (state := _run([*lines, line], sizes))]
        if len(after) == len(USUAL_SIZES) and all(_structure(state) == _structure(after[0]) for state in after):
            lines, states = [*lines, line], after
    small = [sizes for sizes in SMALL_SIZES if _structure(_run(lines, sizes) or {}) == _structure(states[0])]
    body = [*_PROLOGUE, *lines, f"return {', '.join(states[0])}"]
    return "\n    ".join(["def program(x, y):", *body]) + "\n", USUAL_SIZES + small


def _run(lines: Sequence[str], sizes: Sizes) -> Variables | None:
    """None if PyTorch rejects a line, or a value grows too large to be exact in every dtype."""
    scope: dict[str, Any] = dict(zip("xy", inputs(sizes), strict=True), torch=torch)
    try:
        exec("\n".join([*_PROLOGUE, *lines]), scope)
    except (RuntimeError, IndexError, TypeError, ValueError):
        return None
    variables = {name: x for name, x in scope.items() if name.startswith("v")}
    is_modest = all(x.ndim < 5 and (x.double().abs() < _LARGEST_VALUE).all() for x in variables.values())
    return variables if is_modest else None


def _structure(variables: Variables) -> list[tuple[int, int]]:
    """Each variable's rank, and the first with the same memory. A file fixes both."""
    storages = [x.untyped_storage() for x in variables.values()]
    return [(x.ndim, [s is x.untyped_storage() for s in storages].index(True)) for x in variables.values()]
