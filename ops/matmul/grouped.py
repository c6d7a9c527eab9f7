"""The grouped matrix product of mixture-of-experts layers, whose group boundaries are known only at run time.

Each group gets a MatMul of its own. A runtime then packs each expert's weights once, when it loads the model, and
spends nothing on an expert with no tokens; a Loop would copy every expert's weights on every run.
"""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Like, Tensor, UnsupportedError, lowers


def _groups(g: Builder, x: Tensor, dim: int, ends: Tensor) -> list[Tensor]:
    """The groups of a matrix's rows or columns, and then what lies past the last end."""
    count = int(ends.shape[0])
    bounds = g.cat([g.vector([0]), ends.to(torch.int64), g.vector([x.shape[dim]])], 0)
    sizes = g.narrow(bounds, 0, 1, count + 1) - g.narrow(bounds, 0, 0, count + 1)
    piece = Like(x.dtype, [None if i == dim else size for i, size in enumerate(x.shape)])
    return list(g.op.Split(x, sizes, axis=dim, out=[piece] * (count + 1)))


# transformers calls its own op in place of PyTorch's while a model that isn't in bfloat16 is captured.
@lowers("aten::_grouped_mm", "transformers::grouped_mm_fallback")
def grouped_mm(
    g: Builder, a: Tensor, b: Tensor, ends: Tensor | None, bias: Tensor | None = None, dtype: torch.dtype | None = None
) -> Tensor:
    """A 3-D operand has a matrix for each group, and a 2-D one is cut at `ends`. What no group covers is zero."""
    if bias is not None or dtype not in (None, a.dtype):
        raise UnsupportedError("PyTorch defines no grouped product with a bias or in another dtype")
    if ends is None:
        return a @ b
    if a.rank == b.rank:
        pairs = zip(_groups(g, a, 1, ends)[:-1], _groups(g, b, 0, ends)[:-1], strict=True)
        return g.stack([left @ right for left, right in pairs], 0)
    height, width = a.shape[-2], b.shape[-1]
    if a.rank == 2:
        *groups, rest = _groups(g, a, 0, ends)
        products = [rows @ g.select(b, 0, i) for i, rows in enumerate(groups)]
        dim, unused = 0, [rest.shape[0], width]
    else:
        *groups, rest = _groups(g, b, 1, ends)
        products = [g.select(a, 0, i) @ columns for i, columns in enumerate(groups)]
        dim, unused = 1, [height, rest.shape[1]]
    return g.op.Concat(*products, g.full(unused, 0, a.dtype), axis=dim, out=Like(a.dtype, [height, width]))
