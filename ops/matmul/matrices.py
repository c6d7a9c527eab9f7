"""Matrix products, in the forms that runtimes fuse: Gemm, or MatMul and then Add."""

from __future__ import annotations

import functools

import torch

from atenforge.ops import Builder, Like, Number, Scalar, Sym, Tensor, aten, lowers, opmath, same
from atenforge.ops.core.arguments import reject_if

_TYPICAL_SIZE = 64


def working_dtype(g: Builder, dtype: torch.dtype) -> torch.dtype:
    """Half precision stays where the target multiplies in it. Elsewhere it is widened, to be rounded only once."""
    return dtype if g.runs("MatMul", dtype) else opmath(dtype)


def scaled(g: Builder, x: Tensor, factor: Scalar) -> Tensor:
    if same(factor, 1):
        return x
    wide = x.to(opmath(x.dtype))
    return wide * g.tensor(factor, wide.dtype)


def blend(g: Builder, addend: Tensor, product: Tensor, beta: Scalar, alpha: Scalar) -> Tensor:
    """beta * addend + alpha * product. As in BLAS, a beta of zero leaves the addend unread, NaN and all."""
    product = scaled(g, product, alpha)
    if same(beta, 0):
        return product
    term = scaled(g, addend, beta)
    if isinstance(beta, Sym | Number):
        term = g.where(beta == 0, 0, term)
    dtype = torch.promote_types(product.dtype, term.dtype)
    return product.to(dtype) + term.to(dtype)


def _require_numbers(x: Tensor) -> None:
    reject_if(x.dtype == torch.bool, "a product of bool matrices")


def _fits_gemm(g: Builder, dtype: torch.dtype, *factors: Scalar) -> bool:
    """Gemm's factors are float32 attributes."""
    fixed = all(same(x, 1) or (isinstance(x, int | float) and x != 0 and dtype != torch.float64) for x in factors)
    return fixed and dtype.is_floating_point and g.runs("Gemm", dtype)


@lowers(aten.matmul.default, aten.linalg_matmul.default, aten.mm.default, aten.bmm.default, aten.mv.default)
def matmul(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    _require_numbers(a)
    return a @ b


@lowers(aten.linear.default)
def linear(g: Builder, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    dtype, working = x.dtype, working_dtype(g, x.dtype)
    x, weight = x.to(working), weight.to(working)
    biases = [] if bias is None else [bias.to(working)]
    if x.rank == weight.rank == 2 and _fits_gemm(g, working):
        return g.op.Gemm(x, weight, *biases, transB=1, out=Like(working, [x.shape[0], weight.shape[0]])).to(dtype)
    product = x @ (g.transpose(weight) if weight.rank == 2 else weight)
    return sum(biases, product).to(dtype)


@lowers(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def addmm(g: Builder, addend: Tensor, a: Tensor, b: Tensor, *, beta: Scalar, alpha: Scalar) -> Tensor:
    _require_numbers(a)
    dtype, working = a.dtype, working_dtype(g, a.dtype)
    addend, a, b = addend.to(working), a.to(working), b.to(working)
    if a.rank == b.rank == 2 and _fits_gemm(g, working, beta, alpha):
        factors = {name: float(x) for name, x in (("alpha", alpha), ("beta", beta)) if x != 1}  # type: ignore[arg-type]
        return g.op.Gemm(a, b, addend, **factors, out=Like(working, [a.shape[0], b.shape[1]])).to(dtype)
    return blend(g, addend, a @ b, beta, alpha).to(dtype)


@lowers(aten.addbmm.default)
def addbmm(g: Builder, addend: Tensor, a: Tensor, b: Tensor, *, beta: Scalar, alpha: Scalar) -> Tensor:
    """The sum of a batch of products is one product, with the batch laid along the inner axis."""
    return addmm(g, addend, g.flatten(g.transpose(a, 0, 1), 1), g.flatten(b, 0, 1), beta=beta, alpha=alpha)


@lowers(aten._int_mm.default)
def int_mm(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    return a.to(torch.int32) @ b.to(torch.int32)


@lowers(aten.linalg_multi_dot.default)
def multi_dot(g: Builder, tensors: list[Tensor]) -> Tensor:
    """In the cheapest order (Cormen et al., matrix-chain multiplication), guessing any size that is dynamic."""
    first, last = tensors[0], tensors[-1]
    extents = [*(first.shape[:-1] or [1]), *(x.shape[0] for x in tensors[1:]), *(last.shape[1:] or [1])]
    sizes = [size if isinstance(size, int) else _TYPICAL_SIZE for size in extents]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The cost of multiplying `tensors[start:stop]`, and where to split them."""
        costs = (
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + sizes[start] * sizes[cut] * sizes[stop], cut)
            for cut in range(start + 1, stop)
        )
        return min(costs, key=lambda option: option[0], default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        if stop == start + 1:
            return tensors[start].to(working_dtype(g, first.dtype))
        cut = cheapest(start, stop)[1]
        return product(start, cut) @ product(cut, stop)

    return product(0, len(tensors)).to(first.dtype)
