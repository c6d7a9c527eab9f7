"""Makes the run-time checks cheap where there are many, or where the output that waits for them is large.

A decoder's cache has dozens of inputs whose sizes are tied, and seven nodes check each tie. They are all compared at
once instead. The single checks, which name the input at fault, run only if that comparison fails.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from atenforge.ops.core.builder import CHECK_LABEL, Builder
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import bounds
from atenforge.ops.core.tensor import Like, Node, Tensor
from atenforge.ops.runtimes.recognition.reading import arguments, attribute, made_by, source, unreshaped

# An If costs about as much as this many checks.
_FEWEST_GROUPED = 8
_PRODUCTS = ("MatMul", "com.microsoft::MatMulNBits")


class _Axis(NamedTuple):
    x: Tensor
    position: int


class _Tie(NamedTuple):
    check: Node
    axes: list[_Axis]


def group_tied_sizes(edits: Edits) -> None:
    ties: list[_Tie] = []
    for node in edits.nodes("Gather"):
        if node.label.startswith(CHECK_LABEL) and (tie := _tie(node, ties[-1].check if ties else None)):
            ties.append(tie)
    if len(ties) < _FEWEST_GROUPED:
        return
    passed = ties[-1].check.outputs[0]
    with edits.beside(ties[-1].check) as g:
        inputs = list(dict.fromkeys(axis.x for tie in ties for axis in tie.axes))
        sizes = g.cat([g.op.Shape(x, out=Like(torch.int64, [x.rank])) for x in inputs], 0)
        starts, count = {}, 0
        for x in inputs:
            starts[x], count = count, count + x.rank
        sides = (
            [starts[axis.x] + axis.position for axis in side] for side in zip(*(t.axes for t in ties), strict=True)
        )
        own, wanted = (g.take(sizes, 0, g.tensor(side)) for side in sides)
        (checked,) = g.cond(g.all(own == wanted), lambda: [g.tensor(True)], lambda: [_checked_singly(g, ties)])
    edits.replace(passed, checked)


def _tie(check: Node, previous: Node | None) -> _Tie | None:
    """The two axes of inputs that the check requires to be equal, if it is the first or follows `previous`."""
    passed, index = arguments(check)
    earlier = unreshaped(passed)
    is_first = earlier.constant is not None and earlier.dtype == torch.bool and bool(earlier.constant.all())
    if check.outputs[0].rank or not (earlier.node is previous if previous else is_first):
        return None
    failed = source(index, "Cast")
    holds = None if failed is None else source(failed, "Not")
    axes = []
    for size in () if holds is None else map(unreshaped, made_by(holds, "Equal")):
        if (x := source(size, "Shape")) is not None and x in set(x.g.main.inputs):
            axes.append(_Axis(x, attribute(size, "start")))
    return _Tie(check, axes) if len(axes) == 2 else None


def _checked_singly(g: Builder, ties: list[_Tie]) -> Tensor:
    passed = g.tensor(True)
    for tie in ties:
        # Appended, or the builder would give the nodes outside the branch, which would then always run.
        one = [Like(torch.int64, [1])]
        own, wanted = (g.append("Shape", [x], {"start": i, "end": i + 1}, one)[0] for x, i in tie.axes)
        passed = g.guard(passed, own == wanted, tie.check.label.removeprefix(CHECK_LABEL))
    return passed


def check_before_widening(edits: Edits) -> None:
    """The output that waits for the checks is copied. If it is a wide product, such as logits, its operand waits."""
    check = edits.g.main.outputs[0].node
    if check is None or not check.label.startswith(CHECK_LABEL):
        return
    stacked, index = arguments(check)
    product = source(stacked, "Unsqueeze")
    failed = source(index, "Cast")
    passed = None if failed is None else source(failed, "Not")
    if product is None or passed is None or edits.only_reader(product) is None:
        return
    node = edits.current(product).node
    if product.node is None or node is None or node.op not in _PRODUCTS or product.rank < 2:
        return
    rows = arguments(node)[0]
    if bounds(product.shape[-1] - rows.shape[-1])[0] <= 0:
        return
    with edits.beside(product.node) as g:
        # The runtime computes a node's latest input first, so the condition's nodes must be new ones too.
        rows = g.guard(rows, g.op.Identity(passed), check.label.removeprefix(CHECK_LABEL))
        (result,) = g.append(node.op, [rows, *node.inputs[1:]], node.attributes, [Like(product.dtype, product.shape)])
    edits.replace(check.outputs[0], result)
