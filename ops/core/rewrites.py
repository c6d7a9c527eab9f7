"""Tables of other ways to compute an ONNX op, which the legalizer tries as each node is built."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Rewrite:
    function: Callable[..., Any]
    dtypes: Collection[torch.dtype]
    fixed_in: tuple[int, int] | None


class Rewrites:
    def __init__(self, *, takes_outs: bool = False) -> None:
        """With `takes_outs`, a function is also given the types of the node's results, after the builder."""
        self.takes_outs = takes_outs
        self._by_op: dict[str, list[Rewrite]] = collections.defaultdict(list)

    def add(
        self, op: str, dtypes: Collection[torch.dtype], *, fixed_in: tuple[int, int] | None = None
    ) -> Callable[[Function], Function]:
        """Registers `function(g, *inputs, **attributes)`; with `fixed_in`, for the runtime's versions before that.

        The function may return None to decline. If it emits the same op again, that is not rewritten by it twice.
        """

        def register(function: Function) -> Function:
            self._by_op[op].append(Rewrite(function, dtypes, fixed_in))
            return function

        return register

    def of(self, op: str) -> Sequence[Rewrite]:
        return self._by_op.get(op, ())


# For any target that lacks the op in a dtype.
EXPANSIONS = Rewrites()
# For any device that would hand the node to the CPU. One is used only if all its nodes stay on the device.
SUBSTITUTES = Rewrites(takes_outs=True)
