"""Keeps MatmulTransposeFusion away from two kinds of operand, in older versions of ONNX Runtime.

It takes in a Transpose that moves the batch, and the kernel ends the process if that is empty. And it moves a Cast
before a Transpose, even if the Cast's result is an output of the file, which is then lost.
"""

from __future__ import annotations

from atenforge.ops import FLOATS, Builder, Like, Tensor, expands, known
from atenforge.ops.runtimes.onnxruntime.repairs.patterns import with_number


@expands("MatMul", FLOATS, repair=True, fixed_in=(1, 32))
def unfused_operands(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    def is_at_risk(x: Tensor) -> bool:
        return (_moves_batch(x) and not known(x.numel > 0)) or _is_cast_transpose(x)

    left, right = (_reshaped(g, x) if is_at_risk(x) else x for x in (a, b))
    return None if left is a and right is b else left @ right


def _moves_batch(x: Tensor) -> bool:
    """Whether it is a Transpose of the first dim into the matrix, perhaps behind scales, which are fused first."""
    while x.node and x.node.op in ("Mul", "Div") and (parts := with_number(x.node)):
        x = parts[0]
    if x.rank < 3 or x.node is None or x.node.op != "Transpose":
        return False
    order = x.node.attributes["perm"]
    return order[:-2] == list(range(1, x.rank - 1)) and 0 in order[-2:]


def _is_cast_transpose(x: Tensor) -> bool:
    source = x.node.inputs[0] if x.node and x.node.op == "Cast" else None
    return source is not None and source.node is not None and source.node.op == "Transpose"


def _reshaped(g: Builder, x: Tensor) -> Tensor:
    """To its own shape, which copies nothing."""
    return g.emit("Reshape", [x, g.vector([0] * x.rank)], {}, [Like(x.dtype, x.shape)])[0]
