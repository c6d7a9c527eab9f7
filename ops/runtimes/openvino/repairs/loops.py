"""OpenVINO's Loop is right only for a state of one shape, a count that is not negative, and a condition that may hold.

It takes the shapes of a body's inputs from the first values, and widens a size only if it can prove that the body
changes it. A size that the body computes at run time stays fixed, and later iterations read and write out of bounds.
So a state that may change its shape enters the loop with sizes that OpenVINO can't know.
"""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Like, Tensor, same_shape
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Node
from atenforge.ops.runtimes.openvino.repairs.ranges import value_range


def repair_loops(edits: Edits) -> None:
    for loop in edits.nodes("Loop"):
        with edits.beside(loop) as g:
            inputs = _repaired_inputs(g, loop)
            if all(new is old for new, old in zip(inputs, loop.inputs, strict=True)):
                continue
            outputs = g.append("Loop", inputs, loop.attributes, [Like(x.dtype, x.shape) for x in loop.outputs])
            for old, new in zip(loop.outputs, outputs, strict=True):
                edits.replace(old, new)


def _repaired_inputs(g: Builder, loop: Node) -> list[Tensor | None]:
    count, condition, *state = loop.inputs
    if count is not None and value_range(count)[0] < 0:  # It would never end.
        count = g.maximum(count, 0)
    if condition is not None and condition.constant is not None and not condition.constant.item():
        condition = g.squeeze(_unknown_zero(g), 0) != 0  # The front end would drop the loop, and miscount its results.
    inner = loop.attributes["body"].inputs[2:]
    return [
        count,
        condition,
        *(None if x is None else _hiding_sizes(g, x, y) for x, y in zip(state, inner, strict=True)),
    ]


def _hiding_sizes(g: Builder, first: Tensor, inner: Tensor) -> Tensor:
    if same_shape(first.shape, inner.shape):
        return first
    shape = g.vector(first.shape) + _unknown_zero(g)
    return g.append("Reshape", [first, shape], {"allowzero": 1}, [Like(first.dtype, first.shape)])[0]


def _unknown_zero(g: Builder) -> Tensor:
    """Of shape [1]. OpenVINO takes no random number for a constant, and infers no size through GatherElements."""
    below_one: Tensor = g.op.RandomUniform(shape=[1], high=0.5, out=Like(torch.float32, [1]))
    return g.gather(below_one.to(torch.int64), 0, g.tensor([0]))
