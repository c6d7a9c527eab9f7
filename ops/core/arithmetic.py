"""Builder layer: the mathematics that most families share, with PyTorch's NaN and empty-tensor behaviour."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import torch

from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.movement import Movement
from atenforge.ops.core.numbers import Scalar, scalar_dtype
from atenforge.ops.core.sizes import Dim, axes, axis, broadcast_shapes, known, same
from atenforge.ops.core.tensor import Like, Tensor

Operand: TypeAlias = "Tensor | Scalar"
# One dim, several, or None for all. An empty list reduces nothing.
Dims: TypeAlias = int | Iterable[int] | None

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


class Arithmetic(Movement):
    def operands(self, *values: Operand) -> list[Tensor]:
        """Turns the scalars among `values` into tensors of the others' dtype."""
        dtype = next(x.dtype for x in values if isinstance(x, Tensor))
        return [x if isinstance(x, Tensor) else self._scalar_for(x, dtype) for x in values]

    def _scalar_for(self, value: Scalar, dtype: torch.dtype) -> Tensor:
        if not torch.can_cast(scalar_dtype(value), dtype) and not same(value, 0) and not same(value, 1):
            raise TypeError(f"{value!r} would be truncated to {dtype}")
        return self.tensor(value, dtype)

    def binary(self, op: str, a: Any, b: Any) -> Tensor:
        if isinstance(b, int) and b == _NEUTRAL.get(op):
            return a
        if op in ("Mul", "Div") and isinstance(a, Tensor) and a.is_complex and not isinstance(b, Tensor):
            b = self.tensor(b, a.dtype if scalar_dtype(b).is_complex else a.real.dtype)
        return self.emit(op, self.operands(a, b))[0]

    def where(self, condition: Operand, a: Operand, b: Operand) -> Tensor:
        """At least one of `a` and `b` is a tensor. ONNX Runtime turns a -0.0 in `a`, but not in `b`, into 0.0."""
        return self.emit("Where", [self.tensor(condition, torch.bool), *self.operands(a, b)])[0]

    def divide(self, a: Any, b: Any) -> Tensor:
        if any(isinstance(x, Tensor) and x.is_integral for x in (a, b)):
            raise TypeError("`/` is for floats; integers have `//` and g.op.Div")
        return self.binary("Div", a, b)

    def fmod(self, a: Operand, b: Operand) -> Tensor:
        """The remainder with the sign of `a`."""
        a, b = self.operands(a, b)
        return a - self.op.Div(a, b) * b if a.is_integral else self.op.Mod(a, b, fmod=1)

    def remainder(self, a: Operand, b: Operand) -> Tensor:
        """The remainder with the sign of `b`."""
        a, b = self.operands(a, b)
        if a.is_integral:
            return self.op.Mod(a, b)
        rest = self.fmod(a, b)
        return self.where(_overshot(rest, b), rest + b, rest)

    def floor_divide(self, a: Operand, b: Operand) -> Tensor:
        a, b = self.operands(a, b)
        rest = self.fmod(a, b)
        correction = _overshot(rest, b).to(a.dtype)
        if a.is_integral:
            return self.op.Div(a, b) - correction
        # floor(a / b) is off by one where the quotient rounds up to a whole number.
        return self.where(b == 0, a / b, self.op.Round((a - rest) / b - correction))

    def maximum(self, a: Operand, b: Operand) -> Tensor:
        return self.binary("Max", a, b)

    def minimum(self, a: Operand, b: Operand) -> Tensor:
        return self.binary("Min", a, b)

    def clamp(self, x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
        x = x if low is None else self.maximum(x, low)
        return x if high is None else self.minimum(x, high)

    def isnan(self, x: Tensor) -> Tensor:
        return self.full(x.shape, False, torch.bool) if x.is_integral else self.op.IsNaN(x)

    def isinf(self, x: Tensor) -> Tensor:
        return self.full(x.shape, False, torch.bool) if x.is_integral else self.op.IsInf(x)

    def isfinite(self, x: Tensor) -> Tensor:
        return ~(self.isnan(x) | self.isinf(x))

    def signbit(self, x: Tensor) -> Tensor:
        """True for negative numbers and -0.0. The sign of a NaN can't be read in ONNX."""
        return x < 0 if x.is_integral else (x < 0) | (1 / x < 0)

    def exp(self, x: Tensor) -> Tensor:
        return self.emit("Exp", [x])[0]

    def log(self, x: Tensor) -> Tensor:
        return self.emit("Log", [x])[0]

    def sqrt(self, x: Tensor) -> Tensor:
        return self.emit("Sqrt", [x])[0]

    def log1p(self, x: Tensor) -> Tensor:
        """For real `x`. The factor x / (u - 1) cancels the rounding of u = 1 + x (Goldberg 1991, theorem 4)."""
        u = 1 + x
        return self.where((u != 1) & (u != math.inf), self.log(u) * (x / (u - 1)), x)

    def expm1(self, x: Tensor) -> Tensor:
        """For real `x`. Near zero, the factor x / log(u) cancels the rounding of u = exp(x) (Kahan)."""
        u = self.exp(x)
        # Not `u != 1`: the runtime would drop the Not and swap the branches, and so lose the sign of -0.0.
        return self.where(abs(x) > 0.5, u - 1, self.where(abs(u - 1) > 0, (u - 1) * (x / self.log(u)), x))

    def hypot(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = abs(a), abs(b)
        large, small = self.maximum(a, b), self.minimum(a, b)
        ratio = small / self.where(large == 0, 1, large)
        return self.where(self.isinf(a) | self.isinf(b), math.inf, large * self.sqrt(1 + ratio * ratio))

    def reduce(self, op: str, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """One of ONNX's Reduce ops."""
        over = axes(dims, x.rank)
        shape = [1 if i in over else size for i, size in enumerate(x.shape) if keepdim or i not in over]
        return self.emit(op, [x, self.vector(over)], {"keepdims": keepdim}, [Like(x.dtype, shape)])[0] if over else x

    def count(self, x: Tensor, dims: Dims = None) -> Dim:
        """How many elements a reduction over `dims` combines."""
        return math.prod(x.shape[i] for i in axes(dims, x.rank))

    def sum(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """In the dtype of `x`."""
        return self.reduce("ReduceSum", x, dims, keepdim)

    def mean(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        count = self.count(x, dims)
        if known(count > 0):
            return self.reduce("ReduceMean", x, dims, keepdim)
        # ReduceMean leaves the mean of nothing undefined, where PyTorch has NaN.
        return self.reduce("ReduceMean", x, dims, keepdim) / self.sizes.min(count, 1)

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self._extreme("ReduceMax", x, dims, keepdim)

    def amin(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self._extreme("ReduceMin", x, dims, keepdim)

    def _extreme(self, op: str, x: Tensor, dims: Dims, keepdim: bool) -> Tensor:
        extreme = self.reduce(op, x, dims, keepdim)
        return extreme if x.is_integral else self.where(self.any(self.isnan(x), dims, keepdim), math.nan, extreme)

    def any(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self.reduce("ReduceMax", x.to(torch.bool).to(torch.uint8), dims, keepdim).to(torch.bool)

    def all(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return ~self.any(~x.to(torch.bool), dims, keepdim)

    def argmax(self, x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
        """The first maximum's index, where NaN beats every number."""
        return self._arg_extreme("ArgMax", x, dim, keepdim)

    def argmin(self, x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
        return self._arg_extreme("ArgMin", x, dim, keepdim)

    def _arg_extreme(self, op: str, x: Tensor, dim: int, keepdim: bool) -> Tensor:
        if x.rank == 0:
            return self.tensor(0)
        dim = axis(dim, x.rank)
        out = Like(torch.int64, [1 if i == dim else size for i, size in enumerate(x.shape) if keepdim or i != dim])
        index = self.emit(op, [x], {"axis": dim, "keepdims": keepdim}, [out])[0]
        if x.is_integral:
            return index
        nans = self.isnan(x)
        return self.where(self.any(nans, dim, keepdim), self.argmax(nans, dim, keepdim), index)

    def cumsum(self, x: Tensor, dim: int) -> Tensor:
        return self.op.CumSum(x, axis(dim, x.rank)) if x.rank else x

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """`torch.matmul`, for operands of one dtype."""
        if a.dtype.to_real() != b.dtype.to_real():
            raise UnsupportedError(f"matrices of {a.dtype} and {b.dtype} can't be multiplied")
        columns: Sequence[Dim] = b.shape[-1:] if b.rank > 1 else ()
        shape = [*broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns]
        return self.op.MatMul(a, b, out=Like(torch.promote_types(a.dtype, b.dtype), shape))


def _overshot(rest: Tensor, divisor: Tensor) -> Tensor:
    """Where truncating division went past the floor."""
    return (rest != 0) & ((rest < 0) ^ (divisor < 0))
