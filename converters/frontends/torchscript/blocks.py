"""prim::If and prim::Loop, handed to the engine's branches and loops."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from atenforge.converters.engine.control.branches import branch
from atenforge.converters.engine.control.loops import run_loop
from atenforge.converters.engine.control.rolling import Loop
from atenforge.converters.engine.control.values import Raised, as_condition
from atenforge.converters.frontends.torchscript.evaluator import Evaluator
from atenforge.converters.frontends.torchscript.handlers import handles
from atenforge.converters.frontends.torchscript.ir import Node
from atenforge.converters.frontends.torchscript.values import Message, Outputs
from atenforge.ops import Dim, same

# Copies of a body that computes with tensors, counting those that enclosing loops make.
MAX_UNROLLED = 256
_ALWAYS_UNROLLED = 8
# A body without tensors leaves no nodes, and what follows may need its results as constants.
_MAX_UNROLLED_WITHOUT_TENSORS = 10_000
_FOREVER = 2**63 - 1  # The count of a `while` loop.


@handles("prim::RaiseException")
def raise_exception(ev: Evaluator, node: Node, message: Any, class_name: str | None = None) -> None:
    text = message.text if isinstance(message, Message) else message if isinstance(message, str) else ""
    raise Raised(f"{class_name.rpartition('.')[2]}: {text}" if class_name else text, node.origin.source)


@handles("prim::If")
def if_(ev: Evaluator, node: Node, condition: Any) -> Outputs:
    then, otherwise = (functools.partial(ev.run, block, []) for block in node.blocks)
    return Outputs(branch(ev, as_condition(condition), then, otherwise, ev.reachable_from(node)))


@handles("prim::Loop")
def loop(ev: Evaluator, node: Node, count: Dim, going: Any, *state: Any) -> Outputs:
    limit = None if same(count, _FOREVER) else count

    def body(index: Dim, values: Sequence[Any]) -> list[Any]:
        outer = ev.repeats
        if isinstance(index, int):
            ev.repeats *= limit if isinstance(limit, int) else _ALWAYS_UNROLLED
        try:
            return ev.run(node.blocks[0], [index, *values])
        finally:
            ev.repeats = outer

    return Outputs(
        run_loop(ev, Loop(body, limit, ev.reachable_from(node)), going, state, _when_to_roll(ev, node, limit))
    )


def _when_to_roll(ev: Evaluator, node: Node, count: Dim | None) -> int:
    """After how many passes a loop that could be unrolled further is better made an ONNX Loop."""
    operators = (inner.op for inner in node.blocks[0].walk() if inner.op and "Tensor" in inner.signature)
    limit = MAX_UNROLLED if any(operators) else _MAX_UNROLLED_WITHOUT_TENSORS
    if not isinstance(count, int):
        return max(limit // ev.repeats, _ALWAYS_UNROLLED)
    return 0 if count > _ALWAYS_UNROLLED and count * ev.repeats > limit else count
