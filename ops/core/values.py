"""Builder layer: graph inputs, casts, and tensors made from scalars and sizes."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops.core.dtypes import FLOAT8S, is_integral
from atenforge.ops.core.emitter import Emitter
from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.float8 import to_float8
from atenforge.ops.core.numbers import Number, Scalar, scalar_dtype, sources_of
from atenforge.ops.core.sizes import Atom, Dim, Sym, bounds
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.core.torch_behaviour import saturates_clamp_bounds


class Values(Emitter):
    def input(self, name: str, dtype: torch.dtype, shape: Sequence[Dim | str]) -> Tensor:
        """A new graph input. A string in `shape` names a dynamic dim; the same name is the same size."""
        if dtype.is_complex:
            return self._g.unpack(self.input(name, dtype.to_real(), [*shape, 2]))
        tensor = self.value(Like(dtype, ()))
        named = self.sizes.named
        for position, size in enumerate(shape):
            if isinstance(size, str) and size not in named:
                named[size] = self.sizes.read(tensor, position, size, kind="input")
        tensor.name, tensor.shape = name, tuple(named[size] if isinstance(size, str) else size for size in shape)
        self.main.inputs.append(tensor)
        return tensor

    def precise(self, dtype: torch.dtype = torch.float32) -> torch.dtype:
        """The most precise float that the device has, to compute a result of `dtype` in. It is complex if that is,
        and float64 stays float64."""
        return torch.promote_types(dtype, torch.float64 if self.target.has_float64 else torch.float32)

    def widest(self, dtype: torch.dtype = torch.float32) -> torch.dtype:
        """`precise`, for what needs float64 badly enough to leave the device, if the runtime has a CPU to go to."""
        has_fallback = self.target.on_device is not None
        return torch.promote_types(dtype, torch.float64) if has_fallback else self.precise(dtype)

    def cast(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        if dtype.is_complex:
            return self.complex(x.real.to(dtype.to_real()), x.imag.to(dtype.to_real()))
        if x.is_complex:
            return x.real.to(dtype) | x.imag.to(dtype) if dtype == torch.bool else x.real.to(dtype)
        source = x.node.inputs[0] if x.node and x.node.op == "Cast" else None
        if source is not None and source.dtype == dtype and _holds(x.dtype, dtype):
            return source
        if dtype in FLOAT8S:
            return to_float8(self._g, x, dtype)
        return self.emit("Cast", [x], {"to": dtype})[0]

    def tensor(self, value: Tensor | Scalar | Sequence[Any], dtype: torch.dtype | None = None) -> Tensor:
        """A tensor from a scalar, a nested list of Python numbers or another tensor.

        Without `dtype`, a scalar is held without loss. Integers wrap round into a narrow dtype, as in PyTorch.
        """
        if isinstance(value, Tensor):
            return value.to(dtype)
        if isinstance(value, Number):
            return value.value.to(dtype)
        if isinstance(value, Sym):
            return self._g.reshape(self._materialize(value), []).to(dtype)
        key = (repr(value), dtype)
        if key not in self._constants:
            first = value
            while isinstance(first, Sequence):
                first = first[0] if first else 0
            exact = scalar_dtype(first)
            if isinstance(value, Sequence) and dtype is not None and not is_integral(dtype):
                exact = torch.promote_types(dtype, torch.float64)
            self._constants[key] = self.constant(_convert(torch.tensor(value, dtype=exact, device="cpu"), dtype))
        return self._constants[key]

    def saturated(self, bound: Scalar, dtype: torch.dtype) -> Scalar:
        """A clamp's bound, moved into the range of an integer dtype if the installed PyTorch does that."""
        if not is_integral(dtype) or dtype in (torch.bool, torch.int64) or not saturates_clamp_bounds():
            return bound
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        if isinstance(bound, int | Sym):
            return self.sizes.min(self.sizes.max(bound, low), high)
        return self.item(self._g.clamp(self.tensor(bound, torch.float64), low, high))

    def vector(self, sizes: Sequence[Dim]) -> Tensor:
        """The 1-D int64 tensor of these sizes."""
        pieces: list[Tensor] = []
        for symbolic, run in itertools.groupby(sizes, lambda size: isinstance(size, Sym)):
            if symbolic:
                pieces += [self._materialize(size) for size in run]
            else:
                pieces.append(self.tensor([operator.index(size) for size in run], torch.int64))
        return self._g.cat(pieces, 0) if pieces else self.tensor([], torch.int64)

    def item(self, x: Tensor, *, low: float = -math.inf) -> Scalar:
        """The only element of `x`, as a Sym or a Number. `low` is a bound that the caller can vouch for."""
        if x.constant is not None:
            return x.constant.item()
        label = f"a value that {self._origin.op or 'the model'} reads from a tensor"
        if x.is_integral and x.dtype != torch.bool:
            return self.sizes.new(Atom("value", (x,), low, math.inf, label))
        exact = x.dtype if x.is_integral else torch.promote_types(x.dtype, torch.float64)
        return Number(self._g.reshape(x, []).to(exact), [label])

    def size_from(self, x: Tensor, *, low: float = -math.inf) -> Dim:
        """`item` for an integer tensor."""
        size = self.item(x.to(torch.int64), low=low)
        assert isinstance(size, int | Sym)
        return size

    def number(self, value: Scalar) -> Number:
        return Number(self.tensor(value, torch.float64), sources_of(value), (float, value))

    def compare_sizes(self, relation: Callable[[Any, Any], Any], a: Dim, b: Dim, sources: list[str]) -> Number:
        return Number(relation(self.tensor(a), self.tensor(b)), sources, (relation, a, b))

    def pick(self, condition: bool | Number, a: Dim, b: Dim) -> Dim:
        """`a if condition else b`, for sizes."""
        if isinstance(condition, bool):
            return a if condition else b
        chosen = self._g.where(condition, self.tensor(a), self.tensor(b))
        (low_a, high_a), (low_b, high_b) = bounds(a), bounds(b)
        label = " and ".join(condition.sources())
        return self.sizes.new(Atom("value", (chosen,), min(low_a, low_b), max(high_a, high_b), label))

    def full(self, shape: Sequence[Dim], value: Scalar | Tensor, dtype: torch.dtype) -> Tensor:
        return self._g.expand(self.tensor(value, dtype), shape)

    def arange(self, end: Dim, dtype: torch.dtype = torch.int64) -> Tensor:
        """0, 1, ..., end - 1."""
        count = self.sizes.max(end, 0)
        return self.emit("Range", [*map(self.tensor, (0, end, 1))], {}, [Like(torch.int64, [count])])[0].to(dtype)

    def _materialize(self, size: Dim) -> Tensor:
        """A size as an int64 tensor of shape [1]."""
        if isinstance(size, int):
            return self.tensor([size], torch.int64)
        if (tensor := self.graph.recall(("size", id(size)))) is None:
            terms = []
            for product, coefficient in size.terms.items():
                factors = [self._materialize_atom(self.sizes.atoms[i]) for i in product]
                factors += [self._materialize(coefficient)] if coefficient != 1 or not product else []
                terms.append(functools.reduce(operator.mul, factors))
            tensor = self.graph.memo["size", id(size)] = functools.reduce(operator.add, terms)
        return tensor

    def _materialize_atom(self, atom: Atom) -> Tensor:
        if atom.kind in ("input", "dim"):
            tensor, position = atom.operands
            return self.emit("Shape", [tensor], {"start": position, "end": position + 1}, [Like(torch.int64, [1])])[0]
        if atom.kind == "value":
            return self._g.reshape(atom.operands[0].to(torch.int64), [1])
        a, b = map(self._materialize, atom.operands)
        if atom.kind == "broadcast":
            return self._g.where(a == 1, b, a)
        if atom.kind == "//":
            return self.op.Div(a, b) if atom.low >= 0 else a // b
        return self.emit({"%": "Mod", "min": "Min", "max": "Max"}[atom.kind], [a, b])[0]


def _holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    """Whether every value of `narrow` survives a round trip through `wide`."""
    return narrow == torch.bool or (wide.itemsize > narrow.itemsize and is_integral(wide) == is_integral(narrow))


def _convert(exact: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    if dtype is not None and exact.is_complex() and not dtype.is_complex and dtype != torch.bool:
        if exact.imag.any():
            raise UnsupportedError("a complex scalar can't be converted to a real dtype")
        exact = exact.real
    return exact.to(dtype or exact.dtype)
