"""The numbers that a traced model computes with: dynamic sizes, `.item()`s and what follows from them.

Each is one of torch's symbolic numbers, so that ops take it, and says that it is an `int`, `float` or `bool`, so that
the model's `isinstance` tests go as they do in eager. Arithmetic gives another. Python can get a plain number out of
one only through `Sites.force`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
import torch

from atenforge.converters.engine.control.values import scalar_kind
from atenforge.converters.frontends.eager.values import arithmetic
from atenforge.ops import Number, Sym, UnsupportedError
from atenforge.ops.core.numbers import sources_of
from atenforge.ops.core.size_names import size_name

if TYPE_CHECKING:
    from atenforge.converters.frontends.eager.trace import Trace


def compute(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, where any operand may be traced."""
    operands = tuple(map(as_scalar, operands))
    trace = next((x.trace for x in operands if isinstance(x, TracedScalar)), None)
    if trace is None:
        return function(*operands)
    examples = [x.example if isinstance(x, TracedScalar) else x for x in operands]
    try:
        example = None if None in examples else function(*examples)
    except (ArithmeticError, ValueError):
        if trace.is_on_example_path:
            trace.sites.note_error("arithmetic", [source for x in operands for source in sources_of(trace.inward(x))])
            raise
        example = None
    if type(example) is int and abs(example) >= 2**63:
        return function(*map(forced, operands))
    try:
        with trace.paused():
            value = arithmetic.apply(trace.g, function, [trace.inward(x) for x in operands])
    except UnsupportedError:
        return function(*map(forced, operands))
    if isinstance(value, Sym):
        trace.learn(value, example)
    return traced_scalar(trace, value, example)


def traced_scalar(trace: Trace, value: Any, example: Any) -> Any:
    """A value that the builder knows stays plain."""
    return _CLASSES[scalar_kind(value)](trace, value, example) if isinstance(value, Sym | Number) else value


def as_scalar(value: Any) -> Any:
    """Turns torch's and NumPy's numbers into ours or Python's, and so those that outlived their capture."""
    if type(value) in (torch.SymInt, torch.SymFloat, torch.SymBool) and isinstance(value.node, Node):
        value = value.node.scalar
    if isinstance(value, TracedScalar):
        return value if value.trace.is_open else value.example
    return value.item() if isinstance(value, np.generic) else value


def forced(value: Any) -> Any:
    value = as_scalar(value)
    return value.trace.sites.force(value) if isinstance(value, TracedScalar) else value


def _binary(function: Callable[[Any, Any], Any], *, swapped: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | float | complex | np.number | torch.SymInt | torch.SymFloat | torch.SymBool):
            return NotImplemented
        return compute(function, other, self) if swapped else compute(function, self, other)

    return method


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _binary(function), _binary(function, swapped=True)


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *options: compute(function, self, *options)


class TracedScalar:
    """`example` is its value for the example inputs, or None if they don't give one."""

    kind: type

    def __init__(self, trace: Trace, value: Sym | Number, example: Any) -> None:
        self.trace, self.value, self.example = trace, value, example

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.kind

    @property
    def node(self) -> Node:
        return Node(self)

    def __bool__(self) -> bool:
        return bool(forced(compute(bool, self)))

    def __int__(self) -> int:
        return int(forced(compute(int, self)))

    def __float__(self) -> float:
        return float(forced(self))

    def __complex__(self) -> complex:
        return complex(forced(self))

    def __hash__(self) -> int:
        # A run that went on would leave a traced key in a cache.
        return hash(self.trace.sites.force(self, goes_on=False) if self.trace.is_open else self.example)

    def __format__(self, specification: str) -> str:
        if self.trace.is_open and self.trace.sites.is_writing_a_message():
            return (size_name(self.value) if isinstance(self.value, Sym) else None) or "?"
        return format(forced(self), specification)

    def __repr__(self) -> str:
        return format(self)

    def __deepcopy__(self, memo: Any = None) -> TracedScalar:
        return self

    __str__, __copy__ = __repr__, __deepcopy__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        function = _NUMPY_FUNCTIONS.get(ufunc)
        if function and method == "__call__" and not options and all(np.isscalar(x) for x in operands):
            return function(*operands)
        return getattr(ufunc, method)(*map(forced, operands), **options)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __neg__, __pos__, __invert__ = _unary(operator.neg), _unary(operator.pos), _unary(operator.invert)
    __abs__, __round__ = _unary(operator.abs), _unary(round)
    __floor__, __ceil__, __trunc__ = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)
    # What torch.sym_max and its like call.
    __sym_max__, __sym_min__, __sym_not__ = _binary(max), _binary(min), _unary(operator.not_)
    __sym_float__, __sym_int__, __sym_sqrt__ = _unary(float), _unary(int), _unary(math.sqrt)

    def item(self) -> TracedScalar:
        """NumPy's arithmetic on a size gives one of its own numbers in eager, which has this method."""
        return self

    def __sym_ite__(self, then: Any, otherwise: Any) -> Any:
        return otherwise + compute(int, self) * (then - otherwise)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self


class TracedInt(TracedScalar, torch.SymInt):
    kind = int
    bit_length = _unary(int.bit_length)

    def __index__(self) -> int:
        return int(forced(self))


class TracedFloat(TracedScalar, torch.SymFloat):
    kind = float
    is_integer = _unary(float.is_integer)


class TracedBool(TracedScalar, torch.SymBool):
    kind = bool

    def __index__(self) -> int:
        return int(forced(self))


class TracedComplex(TracedScalar):
    kind = complex


_CLASSES: dict[type | None, type[TracedScalar]] = {
    kind.kind: kind for kind in (TracedInt, TracedFloat, TracedBool, TracedComplex)
}


def _as_float(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda x: compute(float, compute(function, x))


_NUMPY_FUNCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    **{getattr(np, name): _unary(getattr(math, name)) for name in "sqrt exp log log2 log10 sin cos tanh".split()},
    np.ceil: _as_float(math.ceil),
    np.floor: _as_float(math.floor),
    np.rint: _as_float(round),
    np.add: _unary(operator.add),
    np.subtract: _unary(operator.sub),
    np.multiply: _unary(operator.mul),
    np.divide: _unary(operator.truediv),
    np.floor_divide: _unary(operator.floordiv),
    np.remainder: _unary(operator.mod),
    np.power: _unary(operator.pow),
    np.absolute: _unary(operator.abs),
    np.less: _unary(operator.lt),
    np.less_equal: _unary(operator.le),
    np.equal: _unary(operator.eq),
    np.greater: _unary(operator.gt),
    np.greater_equal: _unary(operator.ge),
    np.not_equal: _unary(operator.ne),
    np.minimum: _unary(min),
    np.maximum: _unary(max),
}


def _on_nodes(function: Any) -> Callable[..., Node]:
    return lambda *nodes: Node(compute(function, *(node.scalar for node in nodes)))


class Node:
    """A number, traced or plain, with the methods by which torch's C++ code computes with a symbolic one."""

    # What `statically_known_true` and its like read: a symbol about which nothing is known.
    expr, _hint = sympy.Symbol("traced"), None

    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar

    def is_int(self) -> bool:
        return isinstance(self.scalar, int) and not self.is_bool()

    def is_float(self) -> bool:
        return isinstance(self.scalar, float)

    def is_bool(self) -> bool:
        return isinstance(self.scalar, bool)

    def is_symbolic(self) -> bool:
        return isinstance(self.scalar, TracedScalar)

    def is_constant(self) -> bool:
        return False

    is_nested_int = is_constant

    def has_hint(self) -> bool:
        return not self.is_symbolic() or self.scalar.example is not None

    def maybe_as_int(self) -> int | None:
        return None if self.is_symbolic() else self.scalar

    def wrap_int(self, value: Any) -> Node:
        return Node(value)

    wrap_float = wrap_bool = wrap_int

    def clone(self) -> Node:
        return self

    def _graph_repr(self) -> str:
        return "?" if self.is_symbolic() else repr(self.scalar)

    def guard_int(self, *place: Any) -> Any:
        return forced(self.scalar)

    int_ = bool_ = guard_float = guard_int

    def guard_bool(self, *place: Any) -> Any:
        is_open = self.is_symbolic() and self.scalar.trace.is_open
        return self.scalar.trace.sites.guard(self.scalar) if is_open else forced(self.scalar)

    guard_size_oblivious = guard_bool

    def expect_true(self, *place: Any) -> bool:
        """torch raises if it is false, so the run must too."""
        return bool(self.scalar.trace.sites.expect(self.scalar) if self.is_symbolic() else self.scalar)

    def guard_or_false(self, *place: Any) -> bool:
        """torch asks this where False is right for every value."""
        return self.scalar is True

    statically_known_true = guard_or_false

    def guard_or_true(self, *place: Any) -> bool:
        return self.scalar is not False

    def is_contiguous(self, sizes: Any, strides: Any) -> Node:
        """The graph has no strides. Whoever asks takes its general path."""
        return Node(False)

    is_channels_last_contiguous_2d = is_channels_last_contiguous_3d = is_non_overlapping_and_dense = is_contiguous
    is_channels_last_strides_2d = is_channels_last_strides_3d = is_contiguous

    add, sub, mul, mod, neg = map(_on_nodes, (operator.add, operator.sub, operator.mul, operator.mod, operator.neg))
    truediv = float_truediv = int_truediv = _on_nodes(operator.truediv)
    floordiv = int_floordiv = _on_nodes(operator.floordiv)
    pow = float_pow = pow_by_natural = _on_nodes(operator.pow)
    eq, ne, lt, le = map(_on_nodes, (operator.eq, operator.ne, operator.lt, operator.le))
    gt, ge, ceil, floor, trunc = map(_on_nodes, (operator.gt, operator.ge, math.ceil, math.floor, math.trunc))
    sym_min, sym_max, sym_float, sym_not = _on_nodes(min), _on_nodes(max), _on_nodes(float), _on_nodes(operator.not_)
    sym_and = and_ = _on_nodes(operator.and_)
    sym_or = or_ = _on_nodes(operator.or_)

    def sym_sum(self, terms: Any) -> Node:
        return Node(sum(term.scalar for term in terms))

    def sym_ite(self, then: Node, otherwise: Node) -> Node:
        return Node(torch.sym_ite(self.scalar, then.scalar, otherwise.scalar))

    str = _graph_repr
