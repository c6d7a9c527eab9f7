"""MatmulTransposeFusion takes in a Transpose that moves the batch, and older kernels end the process if it is empty."""

from __future__ import annotations

from atenforge.ops import FLOATS, Builder, Like, Tensor, expands, known
from atenforge.ops.runtimes.onnxruntime.repairs.patterns import with_number


@expands("MatMul", FLOATS, repair=True, fixed_in=(1, 32))
def moved_batch_that_may_be_empty(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    left, right = (_reshaped(g, x) if _moves_batch(x) and not known(x.numel > 0) else x for x in (a, b))
    return None if left is a and right is b else left @ right


def _moves_batch(x: Tensor) -> bool:
    """Whether it is a Transpose of the first dim into the matrix, perhaps behind scales, which are fused first."""
    while x.node and x.node.op in ("Mul", "Div") and (parts := with_number(x.node)):
        x = parts[0]
    if x.rank < 3 or x.node is None or x.node.op != "Transpose":
        return False
    order = x.node.attributes["perm"]
    return order[:-2] == list(range(1, x.rank - 1)) and 0 in order[-2:]


def _reshaped(g: Builder, x: Tensor) -> Tensor:
    """To its own shape, which copies nothing."""
    return g.emit("Reshape", [x, g.vector([0] * x.rank)], {}, [Like(x.dtype, x.shape)])[0]
