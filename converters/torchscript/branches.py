"""prim::If. A known condition picks a block, a block that raises becomes a check, and the rest is ONNX's If."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from atenforge.converters.torchscript.evaluator import Abandoned, Evaluator, is_unknown
from atenforge.converters.torchscript.forms import Held, Joiner, flatten
from atenforge.converters.torchscript.handlers import handles
from atenforge.converters.torchscript.ir import Block, Node
from atenforge.converters.torchscript.memory import Checkpoint, Places, contents, fill
from atenforge.converters.torchscript.numbers import negation
from atenforge.converters.torchscript.values import Message, Outputs, Raised, describe, scalar_kind
from atenforge.ops import Number, Tensor, UnsupportedError
from atenforge.ops.core.tensor import Graph


@dataclasses.dataclass
class _Path:
    """A block, evaluated and then undone."""

    nodes: Graph
    results: list[Any]
    start: Checkpoint
    end: Checkpoint

    def resume(self) -> None:
        self.start.restore()
        self.end.restore()


@handles("prim::RaiseException")
def raise_exception(ev: Evaluator, node: Node, message: Any, class_name: str | None = None) -> None:
    text = message.text if isinstance(message, Message) else message if isinstance(message, str) else ""
    raise Raised(f"{class_name.rpartition('.')[2]}: {text}" if class_name else text, node.origin.source)


def as_condition(value: Any) -> bool | Number:
    if scalar_kind(value) is not bool:
        raise UnsupportedError(f"its condition is a {describe(value)}, not a bool")
    return value


@handles("prim::If")
def if_(ev: Evaluator, node: Node, condition: Any) -> Outputs:
    if isinstance(as_condition(condition), bool):
        return Outputs(ev.run(node.blocks[not condition], []))
    joiner = Joiner(ev.g, ev.memory, ev.layouts)
    with ev.memory.checkpoint(ev.reachable_from(node)) as start:
        first, second = (_explore(ev, block, start) for block in node.blocks)
    ev.g.origin = node.origin
    if isinstance(first, Raised):
        return _only(ev, second, negation(condition), first)
    if isinstance(second, Raised):
        return _only(ev, first, condition, second)
    return _merge(ev, joiner, condition, [first, second])


def _explore(ev: Evaluator, block: Block, start: Checkpoint) -> _Path | Raised:
    reported = len(ev.problems)
    try:
        with ev.draft() as nodes:
            results = ev.run(block, [])
        return _Path(nodes, results, start, start.later(results))
    except Raised as raised:
        del ev.problems[reported:]
        return raised
    finally:
        start.restore()


def _only(ev: Evaluator, path: _Path | Raised, condition: bool | Number, otherwise: Raised) -> Outputs:
    """Goes on along the one path that doesn't raise, in a graph whose run fails where the model would raise."""
    if isinstance(path, Raised):
        raise path
    path.resume()
    ev.commit(path.nodes)
    ev.require(condition, otherwise.message)
    return Outputs(path.results)


def _merge(ev: Evaluator, joiner: Joiner, condition: Number, paths: list[_Path]) -> Outputs:
    changed: Places = {}
    stale: Places = {}
    for path in paths:
        path.resume()
        changed |= path.start.changed()
        stale |= ev.memory.stale
    held = []
    for path in paths:
        path.resume()
        values = [*path.results, *map(contents, changed.values())]
        with ev.draft(path.nodes):
            held.append([*map(joiner.hold, values)])
        path.start.restore()
        if is_unknown(values):
            raise Abandoned
    with ev.draft():  # Comparing lists packs their items, which each branch then does for itself.
        forms = [joiner.common(samples) for samples in zip(*held, strict=True)]

    def branch(path: _Path, values: list[Held]) -> list[Tensor]:
        ev.commit(path.nodes)
        return flatten(forms, values)

    then, otherwise = (functools.partial(branch, *pair) for pair in zip(paths, held, strict=True))
    merged = joiner.build(forms, ev.g.cond(condition, then, otherwise))
    count = len(paths[0].results)
    for place, value in zip(changed.values(), merged[count:], strict=True):
        fill(place, value)
    ev.memory.stale = stale
    return Outputs(merged[:count])
