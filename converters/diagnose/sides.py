"""Looks for inputs that take the sides of a model's branches which its examples don't."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

import torch

from atenforge.converters.engine.size_probes import SizeProbe
from atenforge.converters.frontends.source import tensor_inputs, with_tensors
from atenforge.converters.request import Example, Request

_CHANGES_OF_FLOATS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "negated": torch.neg,
    "made positive": torch.abs,
    "made negative": lambda x: -x.abs(),
    "set to zero": torch.zeros_like,
    "times 100": lambda x: x * 100,
    "times -100": lambda x: x * -100,
    "over 100": lambda x: x / 100,
}
# Integers may be indices or token ids, so they stay within the example's range.
_CHANGES_OF_OTHERS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "set to zero": torch.zeros_like,
    "set to its largest element": lambda x: x.max().expand_as(x).clone(),
    "set to its smallest element": lambda x: x.min().expand_as(x).clone(),
}


class SideSearch:
    """`missing` holds each branch's line with the value of its condition that no noted example has given."""

    def __init__(self, request: Request, branches: Sequence[str]) -> None:
        self._request = request
        self.missing = list(itertools.product(branches, (True, False)))

    def note(self, example: Example) -> bool:
        """Whether it takes a side that was missing."""
        before = len(self.missing)
        with contextlib.suppress(Exception):  # The model need not take it.
            taken = self._request.source.sides_taken(example.args, example.kwargs) if self.missing else set()
            self.missing = [side for side in self.missing if side not in taken]
        return len(self.missing) < before

    def further_examples(self, probe: SizeProbe) -> Iterator[Example]:
        """Each takes a side that none before it does. Only PyTorch runs on the candidates."""
        for candidate in itertools.chain(self._other_values(), self._other_sizes(probe)):
            if not self.missing:
                return
            if self.note(candidate):
                yield candidate

    def report(self) -> list[str]:
        return [f"the {str(value).lower()} side of {line}" for line, value in self.missing]

    def _other_values(self) -> Iterator[Example]:
        source = self._request.source
        tensors = tensor_inputs(source)
        for position, (name, x) in enumerate(zip(source.input_names(), tensors, strict=False)):
            changes = _CHANGES_OF_FLOATS if x.is_floating_point() or x.is_complex() else _CHANGES_OF_OTHERS
            for label, change in changes.items() if x.numel() else ():
                changed = [*tensors[:position], change(x.detach()), *tensors[position + 1 :]]
                yield Example(f"the example with {name} {label}", *with_tensors(source, changed))

    def _other_sizes(self, probe: SizeProbe) -> Iterator[Example]:
        if not self._request.ranges:  # A profile's are the only sizes that count.
            for shapes in probe.sweep([list(x.shape) for x in tensor_inputs(self._request.source)]):
                yield self._request.at(f"the shapes {', '.join(map(str, shapes))}", shapes)
