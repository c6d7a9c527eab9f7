"""A branch. A known condition picks a side, a side that raises becomes a check, and the rest is ONNX's If.

Each side is evaluated into a draft of its own, and all that it changed is then undone. The *join* compares what the two
left behind: their results, and every tensor, list or dict that either changed. What differs comes out of the If.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from atenforge.converters.engine.control.flow import Flow
from atenforge.converters.engine.control.forms import Held, Joiner, flatten
from atenforge.converters.engine.control.memory import Checkpoint, Places, contents, fill
from atenforge.converters.engine.control.values import Abandoned, Raised, is_unknown, negation
from atenforge.ops import Number, Tensor
from atenforge.ops.core.tensor import Graph

Side = Callable[[], list[Any]]


@dataclasses.dataclass
class _Path:
    """A side, evaluated and then undone."""

    nodes: Graph
    results: list[Any]
    start: Checkpoint
    end: Checkpoint

    def resume(self) -> None:
        self.start.restore()
        self.end.restore()


def branch(flow: Flow, condition: bool | Number, then: Side, otherwise: Side, reachable: Iterable[Any]) -> list[Any]:
    """The results of the side that a run takes. `reachable` has the values from outside that either side may change."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    joiner = Joiner(flow.g, flow.memory, flow.layouts)
    with flow.memory.checkpoint([flow.checks.passed, *reachable]) as start:
        first, second = (_explore(flow, side, start) for side in (then, otherwise))
    if isinstance(first, Raised):
        return _only(flow, second, negation(condition), first)
    if isinstance(second, Raised):
        return _only(flow, first, condition, second)
    return _join(flow, joiner, condition, [first, second])


def _explore(flow: Flow, side: Side, start: Checkpoint) -> _Path | Raised:
    reported = len(flow.problems)
    try:
        with flow.draft() as nodes:
            results = side()
        return _Path(nodes, results, start, start.later(results))
    except Raised as raised:
        del flow.problems[reported:]
        return raised
    finally:
        start.restore()


def _only(flow: Flow, path: _Path | Raised, condition: bool | Number, otherwise: Raised) -> list[Any]:
    """Goes on along the one path that doesn't raise, in a graph whose run fails where the model would raise."""
    if isinstance(path, Raised):
        raise path
    path.resume()
    flow.commit(path.nodes)
    flow.checks.require(condition, otherwise.message)
    return path.results


def _join(flow: Flow, joiner: Joiner, condition: Number, paths: list[_Path]) -> list[Any]:
    changed: Places = {}
    stale: Places = {}
    for path in paths:
        path.resume()
        changed |= path.start.changed()
        stale |= flow.memory.stale
    held = []
    for path in paths:
        path.resume()
        values = [*path.results, *map(contents, changed.values())]
        with flow.draft(path.nodes):
            held.append([*map(joiner.hold, values)])
        path.start.restore()
        if is_unknown(values):
            raise Abandoned
    with flow.draft():  # Comparing lists packs their items, which each branch then does for itself.
        forms = [joiner.common(samples) for samples in zip(*held, strict=True)]

    def build_side(path: _Path, values: list[Held]) -> list[Tensor]:
        flow.commit(path.nodes)
        return flatten(forms, values)

    then, otherwise = (functools.partial(build_side, *pair) for pair in zip(paths, held, strict=True))
    merged = joiner.build(forms, flow.g.cond(condition, then, otherwise))
    count = len(paths[0].results)
    for place, value in zip(changed.values(), merged[count:], strict=True):
        fill(place, value)
    flow.memory.stale = stale
    return merged[:count]
