"""ONNX Runtime fuses a Transpose into the MatMul after it, and the fused kernel multiplies by a vector wrongly."""

from __future__ import annotations

from atenforge.ops import FLOATS, INTEGERS, Builder, Tensor, expands


@expands("MatMul", FLOATS + INTEGERS, repair=True)
def vectors_as_matrices(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    if a.rank > 1 and b.rank > 1:
        return None
    product = (g.unsqueeze(a, 0) if a.rank == 1 else a) @ (g.unsqueeze(b, 1) if b.rank == 1 else b)
    return g.squeeze(product, *(dim for dim, x in ((-2, a), (-1, b)) if x.rank == 1))
