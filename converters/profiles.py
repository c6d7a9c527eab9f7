"""Ranges of input shapes."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from atenforge.converters.errors import ExportError

Shapes: TypeAlias = Sequence[Sequence[int]] | Mapping[str, Sequence[int]]
METADATA_KEY = "atenforge.profile"
_FORMAT_VERSION = 1
POINTS = ("min", "opt", "max")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Profile:
    """The smallest, usual and largest shape of each tensor input: in order, or by name.

    The axes on which the three differ become dynamic.
    """

    min: Shapes
    opt: Shapes
    max: Shapes

    def ranges(self, examples: Mapping[str, Sequence[int]]) -> dict[str, dict[str, list[int]]]:
        """The three shapes of each input, checked against each other and against the example's shape."""
        ranges: dict[str, dict[str, list[int]]] = {name: {} for name in examples}
        for point in POINTS:
            for name, shape in _by_name(point, getattr(self, point), examples).items():
                ranges[name][point] = shape
        for name, example in examples.items():
            for axis, (low, usual, high, size) in enumerate(zip(*ranges[name].values(), example, strict=True)):
                if not 0 <= low <= usual <= high:
                    raise ExportError(
                        f"a profile needs 0 <= min <= opt <= max; axis {axis} of {name} has {low}, {usual}, {high}"
                    )
                if not low <= size <= high:
                    raise ExportError(
                        f"axis {axis} of the example {name} is {size}, outside the profile's {low} to {high}"
                    )
        return ranges


def metadata(ranges: Mapping[str, Mapping[str, Sequence[int]]]) -> str:
    return json.dumps({"version": _FORMAT_VERSION, "inputs": ranges})


def _by_name(point: str, shapes: Shapes, examples: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    inputs = ", ".join(examples)
    if isinstance(shapes, Mapping):
        if unknown := [name for name in shapes if name not in examples]:
            raise ExportError(f"the profile's {point} names {unknown[0]}, but the inputs are {inputs}")
        named = {**examples, **shapes}
    elif len(shapes) == len(examples):
        named = dict(zip(examples, shapes, strict=True))
    else:
        raise ExportError(f"the profile's {point} needs one shape for each input ({inputs}), but has {len(shapes)}")
    for name, shape in named.items():
        rank = len(examples[name])
        if not isinstance(shape, Sequence) or len(shape) != rank or not all(isinstance(n, int) for n in shape):
            raise ExportError(f"the profile's {point} for {name} is {shape!r}, but that input has {rank} axes")
    return {name: list(shape) for name, shape in named.items()}
