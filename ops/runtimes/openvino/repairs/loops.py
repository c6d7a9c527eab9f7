"""OpenVINO's Loop is right only for a state of one shape, and for one iteration or more.

It takes the shapes of a body's inputs from the first values, and does not always notice that the body changes them.
Later iterations then read and write out of bounds. So a state that may change its shape enters the loop with sizes
that OpenVINO can't know.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Like, Tensor, same_shape
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Node
from atenforge.ops.runtimes.openvino.repairs.ranges import value_range
from atenforge.ops.runtimes.openvino.repairs.rebuilding import again, unknown_zero, with_unknown_sizes


def repair_loops(edits: Edits) -> None:
    for loop in edits.nodes("Loop"):
        with edits.beside(loop) as g:
            inputs = _repaired_inputs(g, loop)
            outputs = _even_if_never_run(g, again(g, loop, inputs), inputs)
            for old, new in zip(loop.outputs, outputs, strict=True):
                edits.replace(old, _with_fixed_shape(g, new))


def _with_fixed_shape(g: Builder, x: Tensor) -> Tensor:
    """Tells OpenVINO a shape that was hidden from it. Otherwise all that follows would be dynamic."""
    if not x.is_static or x.is_empty or not x.rank:
        return x
    return g.append("Reshape", [x, g.vector(x.shape)], {}, [Like(x.dtype, x.shape)])[0]


def _repaired_inputs(g: Builder, loop: Node) -> list[Tensor | None]:
    count, condition, *state = loop.inputs
    if count is not None and value_range(count)[0] < 0:  # It would never end.
        count = g.maximum(count, 0)
    if not _is_true(condition) or (count is not None and value_range(count)[0] < 1):
        # It fails to load a loop that it finds never to run.
        unknown_truth = g.squeeze(unknown_zero(g), 0) == 0
        condition = unknown_truth if condition is None else condition & unknown_truth
    inputs = [count, condition]
    for first, inner in zip(state, loop.attributes["body"].inputs[2:], strict=True):
        inputs.append(first if first is None or same_shape(first.shape, inner.shape) else _of_unknown_shape(g, first))
    return inputs


def _of_unknown_shape(g: Builder, first: Tensor) -> Tensor:
    """It would fix the shape of a constant all the same, so the values are hidden too."""
    return with_unknown_sizes(g, g.where(g.squeeze(unknown_zero(g), 0) == 0, first, first))


def _even_if_never_run(g: Builder, outputs: Sequence[Tensor], inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
    """After no iteration, it may leave the state unwritten, and stack one row all the same."""
    count, condition, *state = inputs
    runs = g.tensor(True) if condition is None else condition
    runs = runs if count is None else runs & (count > 0)
    if _is_true(runs):
        return outputs
    final = [_either(g, runs, last, first) for last, first in zip(outputs, state, strict=False) if first is not None]
    end = g.where(runs, g.tensor([2**30]), 0)
    return [*final, *(_first_rows(g, x, end) for x in outputs[len(state) :])]


def _first_rows(g: Builder, x: Tensor, end: Tensor) -> Tensor:
    """The Reshape that follows gives no rows their other sizes, and must not be taken to change nothing."""
    rows = g.op.Slice(x, [0], end, out=Like(x.dtype, [None] * x.rank))
    shape = g.op.Shape(rows, out=Like(torch.int64, [x.rank])) + unknown_zero(g)
    return g.append("Reshape", [rows, shape], {"allowzero": 1}, [Like(x.dtype, x.shape)])[0]


def _either(g: Builder, runs: Tensor, last: Tensor, first: Tensor) -> Tensor:
    if first.is_static and same_shape(last.shape, first.shape):  # Or `last` may have the sizes of an earlier run.
        return g.where(runs, last, first)
    sizes = [g.op.Shape(x, out=Like(torch.int64, [x.rank])) for x in (last, first)]
    before, after = (g.op.Reshape(x, [-1], out=Like(x.dtype, [None])) for x in (first, last))
    both = g.op.Concat(before, after, axis=0, out=Like(last.dtype, [None]))
    middle, end = g.vector(before.shape), g.vector(both.shape)
    chosen = g.op.Slice(both, g.where(runs, middle, 0), g.where(runs, end, middle), out=Like(last.dtype, [None]))
    return g.append("Reshape", [chosen, g.where(runs, *sizes)], {"allowzero": 1}, [Like(last.dtype, last.shape)])[0]


def _is_true(condition: Tensor | None) -> bool:
    return condition is None or (condition.constant is not None and bool(condition.constant))
