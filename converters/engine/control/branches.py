"""A branch. A known condition picks a side, a side that raises becomes a check, and the rest is ONNX's If.

Each side is evaluated into a draft of its own, and all that it changed is then undone. The *join* compares what the two
left behind: their results, and every tensor, list or dict that either changed. What differs comes out of the If.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from atenforge.converters.engine.control.flow import Flow
from atenforge.converters.engine.control.forms import Form, Held, Joiner, ScalarForm, flatten
from atenforge.converters.engine.control.memory import Checkpoint, Places, contents, fill
from atenforge.converters.engine.control.values import Abandoned, Raised, is_unknown, negation
from atenforge.ops import Number, Tensor, UnsupportedError
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.tensor import Graph

Side = Callable[[], list[Any]]
# Told why two sides can't be joined. Gives the condition's value on the side to keep, and the message for the other.
Fallback = Callable[[UnsupportedError], tuple[bool, str]]

_HARMLESS = op_set(
    "Add And Cast Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Neg Not Or Reshape Shape Sub Where"
)


@dataclasses.dataclass
class _Path:
    """A side, evaluated and then undone."""

    nodes: Graph
    results: list[Any]
    start: Checkpoint
    end: Checkpoint
    taken: bool = False  # By the example inputs.

    def resume(self) -> None:
        self.start.restore()
        self.end.restore()


def branch(
    flow: Flow,
    condition: bool | Number,
    then: Side,
    otherwise: Side,
    reachable: Iterable[Any],
    example: bool | None = None,
    fallback: Fallback | None = None,
) -> list[Any]:
    """The results of the side that a run takes. `reachable` has the values from outside that either side may change,
    and `example` is what the condition is for the example inputs."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    joiner = Joiner(flow.g, flow.memory, flow.layouts)
    with flow.memory.checkpoint([flow.checks.passed, *reachable]) as start:
        first, second = (_explore(flow, side, start) for side in (then, otherwise))
        if isinstance(first, Raised):
            return _only(flow, second, negation(condition), first)
        if isinstance(second, Raised):
            return _only(flow, first, condition, second)
        first.taken, second.taken = example is True, example is False
        try:
            return _join(flow, joiner, condition, [first, second])
        except UnsupportedError as error:
            if fallback is None:
                raise
            keeps_first, message = fallback(error)
        kept, holds = (first, condition) if keeps_first else (second, negation(condition))
        return _only(flow, kept, holds, Raised(message))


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
            held.append([joiner.hold(value, taken=path.taken) for value in values])
        path.start.restore()
        if is_unknown(values):
            raise Abandoned
    with flow.draft():  # Comparing lists packs their items, which each branch then does for itself.
        forms = [joiner.common(samples) for samples in zip(*held, strict=True)]

    if all(_is_cheap(path.nodes) for path in paths) and all(type(form) in (Form, ScalarForm) for form in forms):
        for path in paths:
            flow.g.graph.nodes += path.nodes.nodes
        merged = [_chosen(flow, condition, form, *pair) for form, *pair in zip(forms, *held, strict=True)]
    else:
        merged = _through_if(flow, joiner, condition, paths, forms, held)
    count = len(paths[0].results)
    for place, value in zip(changed.values(), merged[count:], strict=True):
        fill(place, value)
    flow.memory.stale = stale
    return merged[:count]


def _through_if(
    flow: Flow, joiner: Joiner, condition: Number, paths: list[_Path], forms: list[Form], held: list[list[Held]]
) -> list[Any]:
    def build_side(path: _Path, values: list[Held]) -> list[Tensor]:
        flow.commit(path.nodes)
        return flatten(forms, values)

    then, otherwise = (functools.partial(build_side, *pair) for pair in zip(paths, held, strict=True))
    merged = joiner.build(forms, flow.g.cond(condition, then, otherwise))
    flags = (_as_flag(condition, *pair) for pair in zip(*held, strict=True))
    return [x if flag is None else form.outward(flag) for form, x, flag in zip(forms, merged, flags, strict=True)]


def _is_cheap(side: Graph) -> bool:
    """Whether it only does arithmetic on scalars, which can't fail on the path that would have skipped it."""
    operands = (x for node in side.nodes if node.op != "Shape" for x in node.inputs if x is not None)
    return all(node.op in _HARMLESS for node in side.nodes) and all(x.is_static and x.numel <= 1 for x in operands)


def _chosen(flow: Flow, condition: Number, form: Form, first: Held, second: Held) -> Any:
    """One of two scalars, with no If."""
    if not isinstance(form, ScalarForm):
        return form.build(iter(()))
    if len(form.samples) == 1:
        return form.samples[0].original
    if (flag := _as_flag(condition, first, second)) is not None:
        return form.outward(flag)
    if form.key() == torch.int64:
        return form.outward(flow.g.pick(condition, first.value, second.value))
    return form.build(iter([flow.g.where(condition, *form.tensors(first), *form.tensors(second))]))


def _as_flag(condition: Number, first: Held, second: Held) -> Number | None:
    """A bool that only tells which side ran."""
    if first.value is True and second.value is False:
        return condition
    return negation(condition) if first.value is False and second.value is True else None
