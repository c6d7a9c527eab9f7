"""OpenVINO's Loop is right only for a state of one shape, and for one iteration or more.

It takes the shapes of a body's inputs from the first values, and does not always notice that the body changes them.
Later iterations then read and write out of bounds. So a state that may change its shape enters the loop with sizes
that OpenVINO can't know.
"""

from __future__ import annotations

from atenforge.ops import Builder, Like, Tensor, same_shape
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Node
from atenforge.ops.runtimes.openvino.repairs.ranges import value_range
from atenforge.ops.runtimes.openvino.repairs.rebuilding import again, unknown_zero, with_unknown_sizes


def repair_loops(edits: Edits) -> None:
    for loop in edits.nodes("Loop"):
        with edits.beside(loop) as g:
            inputs = _repaired_inputs(g, loop)
            outputs = list(again(g, loop, inputs))
            carried = len(inputs) - 2
            outputs[carried:] = [_empty_if_never_run(g, x, *inputs[:2]) for x in outputs[carried:]]
            for old, new in zip(loop.outputs, outputs, strict=True):
                edits.replace(old, new)


def _repaired_inputs(g: Builder, loop: Node) -> list[Tensor | None]:
    count, condition, *state = loop.inputs
    if count is not None and value_range(count)[0] < 0:  # It would never end.
        count = g.maximum(count, 0)
    if condition is not None and condition.constant is not None and not condition.constant.item():
        condition = g.squeeze(unknown_zero(g), 0) != 0  # The front end would drop the loop, and miscount its results.
    inputs = [count, condition]
    for first, inner in zip(state, loop.attributes["body"].inputs[2:], strict=True):
        inputs.append(first if first is None or same_shape(first.shape, inner.shape) else with_unknown_sizes(g, first))
    return inputs


def _empty_if_never_run(g: Builder, stacked: Tensor, count: Tensor | None, condition: Tensor | None) -> Tensor:
    """After no iteration, it may stack one row all the same."""
    runs = g.tensor(True) if condition is None else condition
    runs = runs if count is None else runs & (count > 0)
    if runs.constant is not None and runs.constant.item():
        return stacked
    end = g.where(runs, g.tensor([2**30]), 0)
    return g.append("Slice", [stacked, g.tensor([0]), end], {}, [Like(stacked.dtype, stacked.shape)])[0]
