"""A product with keys or values whose heads are repeated reads each head once, for all the rows that share it."""

from __future__ import annotations

from atenforge.ops import FLOATS, Builder, Tensor, same
from atenforge.ops.runtimes.onnxruntime.tables import CPU_TUNING
from atenforge.ops.runtimes.recognition.heads import unrepeated


@CPU_TUNING.add("MatMul", FLOATS)
def multiply_by_group(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    if a.rank < 3 or (shared := unrepeated(g, b)) is b or not same(a.shape[-3], b.shape[-3]):
        return None
    *batch, heads, rows, depth = a.shape
    groups = shared.shape[-3]
    product = g.reshape(a, [*batch, groups, heads // groups * rows, depth]) @ shared
    return g.reshape(product, [*product.shape[:-3], heads, rows, b.shape[-1]])
