"""Asks what a graph's sizes and checks come to at other input shapes, without running it."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence

from atenforge.converters.engine.checks import Check
from atenforge.converters.errors import ExportError
from atenforge.ops import Builder, Sym
from atenforge.ops.core.numbers import value_at
from atenforge.ops.core.sizes import Atom

Shapes = list[list[int]]

# Beyond this, a model may take too long to verify.
_LARGEST_PROBED = 4096
_MOST_SWEPT_ELEMENTS = 1 << 20
_SWEPT = (*range(8), *(2**power + step for power in range(3, 11) for step in (0, 1)))


class SizeProbe:
    """Shapes are those of the graph's inputs, in order, as PyTorch has them."""

    def __init__(self, g: Builder, checks: Sequence[Check], input_count: int) -> None:
        """The inputs after the first `input_count` are weights."""
        self._g, self._checks, self._inputs = g, checks, g.main.inputs[:input_count]

    def require_range(self, smallest: Shapes, usual: Shapes, largest: Shapes) -> None:
        """Refuses a profile within which a check is sure to fail."""
        points = [self._assignment(shapes) for shapes in (smallest, usual, largest)]
        low, middle, high = points
        # One step in from each end catches a condition on a remainder.
        points.append({atom: min(size + 1, high[atom]) for atom, size in low.items()})
        points.append({atom: max(size - 1, low[atom]) for atom, size in high.items()})
        points += [
            middle | dict.fromkeys(tied, end[tied[0]]) for tied in _tied(low, middle, high) for end in (low, high)
        ]
        for point, check in itertools.product(points, self._checks):
            if value_at(check.condition, point) is False:
                shapes = ", ".join(map(str, self._shapes(point, usual)))
                raise ExportError(f"the profile is wider than the model: it allows {shapes}. {check.message}")

    def other_shapes(self, example: Shapes) -> Iterator[Shapes]:
        """Larger and smaller, with the sizes of two axes swapped, and beyond each size that the graph compares with."""
        if len(example) != len(self._inputs):  # An int is an input too.
            return
        given = self._assignment(example)
        groups = _tied(given)
        points = [{atom: resize(n) for atom, n in given.items()} for resize in (lambda n: n + 1, lambda n: 2 * n)]
        points.append(dict.fromkeys(given, 1))
        for first, second in itertools.combinations(groups, 2):
            points.append(given | dict.fromkeys(first, given[second[0]]) | dict.fromkeys(second, given[first[0]]))
        for tied in groups:
            points += [given | dict.fromkeys(tied, size) for size in self._far_sides(given, tied)]
        seen = [example]
        for shapes in (self._shapes(point, example) for point in points):
            if shapes not in seen:
                seen.append(shapes)
                yield shapes

    def sweep(self, example: Shapes) -> Iterator[Shapes]:
        """Each group of axes at the small sizes, and round each power of two."""
        if len(example) != len(self._inputs):
            return
        given = self._assignment(example)
        for size, tied in itertools.product(_SWEPT, _tied(given)):
            shapes = self._shapes(given | dict.fromkeys(tied, size), example)
            if sum(map(math.prod, shapes)) <= _MOST_SWEPT_ELEMENTS:
                yield shapes

    def _far_sides(self, given: dict[Atom, int], tied: list[Atom]) -> list[int]:
        """For each threshold, the nearest sizes of these axes at which it has the other sign."""
        start, found = given[tied[0]], set[int]()
        for threshold in self._g.sizes.thresholds:
            if (before := value_at(threshold, given)) is None:
                continue

            def is_beyond(size: int, threshold: Sym = threshold, before: int = before) -> bool:
                after = value_at(threshold, given | dict.fromkeys(tied, size))
                return after is not None and after != 0 and after * before <= 0

            for sizes in (range(start + 1, _LARGEST_PROBED + 2), range(start - 1, 0, -1)):
                if sizes and is_beyond(sizes[-1]):
                    found.add(sizes[bisect.bisect_left(sizes, True, key=is_beyond)])
        return sorted(found)

    def _assignment(self, shapes: Shapes) -> dict[Atom, int]:
        assignment = {}
        for x, shape in zip(self._inputs, shapes, strict=True):
            for size, n in zip(x.shape, shape, strict=False):
                if isinstance(size, Sym) and size.atom:
                    assignment[size.atom] = n
        return assignment

    def _shapes(self, assignment: dict[Atom, int], like: Shapes) -> Shapes:
        pairs = zip(self._inputs, like, strict=True)
        return [[value_at(size, assignment) for size in x.shape[: len(shape)]] for x, shape in pairs]


def _tied(*assignments: dict[Atom, int]) -> list[list[Atom]]:
    """Groups the axes that have one size in each assignment, since a model mostly needs them equal."""
    groups: dict[tuple[int, ...], list[Atom]] = {}
    for atom in assignments[0]:
        groups.setdefault(tuple(assignment[atom] for assignment in assignments), []).append(atom)
    return list(groups.values())
