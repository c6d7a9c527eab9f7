"""Weight normalization: a weight as a direction and a length (Salimans and Kingma 2016)."""

from __future__ import annotations

from atenforge.ops import PROMOTE, Builder, Tensor, aten, axis, lowers, opmath


def _length(g: Builder, v: Tensor, dim: int) -> Tensor:
    """The Euclidean norm over every dim but `dim`, where -1 stands for none."""
    magnitude = abs(v) if v.is_complex else v.to(opmath(v.dtype))
    dims = None if dim == -1 else [i for i in range(v.rank) if i != axis(dim, v.rank)]
    return g.sqrt(g.sum(magnitude * magnitude, dims, keepdim=dim != -1))


@lowers(aten._weight_norm.default, promotion=PROMOTE)
def weight_norm(g: Builder, v: Tensor, length: Tensor, dim: int) -> Tensor:
    return v * (length / _length(g, v, dim).to(v.dtype))


@lowers(aten._weight_norm_interface.default)
def weight_norm_with_lengths(g: Builder, v: Tensor, length: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    return weight_norm(g, v, length, dim), g.reshape(_length(g, v, dim), length.shape)
