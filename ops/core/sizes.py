"""Sizes that may be known only at run time.

A `Sym` is a polynomial over atoms (an axis of a tensor, a quotient, a minimum), kept in one normal form so that
`(a * b) // b` is `a` again. It costs no graph nodes until a tensor is made of it. sympy could do the algebra,
but its Min, Max and floor take milliseconds each.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from atenforge.ops.core.errors import NeedsFixedSizeError, UnsupportedError

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder
    from atenforge.ops.core.numbers import Number
    from atenforge.ops.core.tensor import Tensor

Dim: TypeAlias = "int | Sym"
Shape: TypeAlias = "tuple[Dim, ...]"
# Each product of atoms, given by their positions in `Sizes.atoms`, with its coefficient.
Terms: TypeAlias = dict[tuple[int, ...], int]
# What some atoms are in one run.
Assignment: TypeAlias = "Mapping[Atom, int]"

DERIVATIONS: dict[str, Callable[[int, int], int]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
}


@dataclasses.dataclass(eq=False)
class Atom:
    kind: str  # "input" or "dim": (tensor, axis). "value": (tensor,). One of DERIVATIONS: (a, b).
    operands: tuple[Any, ...]
    low: float
    high: float
    label: str = ""  # An input's dim name, or else how to describe the value to the user.

    def sources(self) -> list[str]:
        if self.kind == "input":
            return [f"dim {self.operands[1]} of {self.operands[0].name}"]
        return [self.label] if self.label else self._operands_sources

    @functools.cached_property
    def _operands_sources(self) -> list[str]:
        """Kept, since sizes that are derived again and again share their operands."""
        return list(dict.fromkeys(source for x in self.operands if isinstance(x, Sym) for source in x.sources()))

    def at(self, values: MutableMapping[Atom, int]) -> int:
        if self not in values and self.kind in DERIVATIONS:
            values[self] = DERIVATIONS[self.kind](*(x if isinstance(x, int) else x.at(values) for x in self.operands))
        return values[self]


class Sym:
    """An integer known at run time. Arithmetic is Python's; a comparison gives a bool if that is provable, and a
    `Number` otherwise. `int(sym)` and branching on such a Number refuse the op, naming the size."""

    __slots__ = ("high", "low", "sizes", "terms")

    def __init__(self, sizes: Sizes, terms: Terms) -> None:
        self.sizes, self.terms = sizes, terms
        self.low, self.high = sizes.bounds(terms)

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is nothing more."""
        (product, coefficient), *rest = self.terms.items()
        return self.sizes.atoms[product[0]] if not rest and coefficient == 1 and len(product) == 1 else None

    def sources(self) -> list[str]:
        """The user's names for what this depends on."""
        atoms = (self.sizes.atoms[i] for product in self.terms for i in product)
        return list(dict.fromkeys(source for atom in atoms for source in atom.sources()))

    def at(self, values: MutableMapping[Atom, int]) -> int:
        """Its value in one run. It adds the atoms that it derives to `values`, and raises KeyError for other gaps."""
        atoms = self.sizes.atoms
        return sum(c * math.prod(atoms[i].at(values) for i in product) for product, c in self.terms.items())

    def __index__(self) -> int:
        raise NeedsFixedSizeError(self.sources())

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __repr__(self) -> str:
        return f"Sym({', '.join(self.sources())})"

    __hash__ = object.__hash__

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, int | Sym):
            return self._as_number(operator.add, other)
        terms = dict(self.terms)
        for product, coefficient in _terms(other).items():
            terms[product] = terms.get(product, 0) + coefficient
        return self.sizes.polynomial(terms)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int | Sym):
            return self._as_number(operator.mul, other)
        terms: Terms = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                product = tuple(sorted(left + right))
                terms[product] = terms.get(product, 0) + a * b
        return self.sizes.polynomial(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self.sizes.max(self, -self)

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, int | Sym) else self._as_number(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __pow__(self, other: Any) -> Any:
        if isinstance(other, int) and other >= 0:
            return math.prod([self] * other)
        return self._as_number(operator.pow, other)

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, int | Sym):
            return self.sizes.floordiv(self, other)
        return self._as_number(operator.floordiv, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self.sizes.floordiv(other, self) if isinstance(other, int) else other // self.number()

    def __mod__(self, other: Any) -> Any:
        return self.sizes.mod(self, other) if isinstance(other, int | Sym) else self._as_number(operator.mod, other)

    def __rmod__(self, other: Any) -> Any:
        return self.sizes.mod(other, self) if isinstance(other, int) else other % self.number()

    def __truediv__(self, other: Any) -> Any:
        return self._as_number(operator.truediv, other)

    def __rtruediv__(self, other: Any) -> Any:
        return other / self.number()

    def __rpow__(self, other: Any) -> Any:
        return other ** self.number()

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(operator.ne, other)

    def __lt__(self, other: Any) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: Any) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: Any) -> Any:
        return self._compare(operator.ge, other)

    def number(self) -> Number:
        """This size as a float."""
        return self.sizes.g.number(self)

    def _as_number(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        return operation(self.number(), other) if isinstance(other, float | int | Sym) else NotImplemented

    def _compare(self, relation: Callable[[Any, Any], Any], other: Any) -> Any:
        if not isinstance(other, int | Sym):
            return self._as_number(relation, other)
        difference = self - other
        low, high = bounds(difference)
        verdicts = {relation(x, 0) for x in (low, high, min(max(0, low), high))}
        if len(verdicts) == 1:
            return verdicts.pop()
        self.sizes.thresholds.add(difference)
        return self.sizes.g.compare_sizes(relation, self, other, difference.sources())


class Sizes:
    """One graph's symbolic sizes. Equal polynomials are one object."""

    def __init__(self, g: Builder) -> None:
        self.g = g
        self.atoms: list[Atom] = []
        self.named: dict[str, Dim] = {}
        # Differences of sizes whose sign the graph asks for. Where one changes, the model may behave otherwise.
        self.thresholds: set[Sym] = set()
        self._polynomials: dict[frozenset[Any], Sym] = {}
        self._derived: dict[tuple[Any, ...], Dim] = {}

    def polynomial(self, terms: Terms) -> Dim:
        terms = {product: terms[product] for product in sorted(terms, reverse=True) if terms[product]}
        if not any(terms):
            return terms.get((), 0)
        key = frozenset(terms.items())
        if key not in self._polynomials:
            self._polynomials[key] = Sym(self, terms)
        return self._polynomials[key]

    def new(self, atom: Atom) -> Dim:
        self.atoms.append(atom)
        return self.polynomial({(len(self.atoms) - 1,): 1})

    def read(self, tensor: Tensor, position: int, label: str, kind: str = "dim") -> Dim:
        """An axis whose size has no formula."""
        return self.new(Atom(kind, (tensor, position), 0, math.inf, label))

    def bounds(self, terms: Terms) -> tuple[float, float]:
        total_low = total_high = 0.0
        for product, coefficient in terms.items():
            low = high = float(coefficient)
            for atom in map(self.atoms.__getitem__, product):
                corners = [a * b if a and b else 0 for a in (low, high) for b in (atom.low, atom.high)]
                low, high = min(corners), max(corners)
            total_low, total_high = total_low + low, total_high + high
        return total_low, total_high

    def floordiv(self, a: Dim, b: Dim) -> Dim:
        if isinstance(a, int) and isinstance(b, int):
            return a // b
        quotient, rest = self._divide(a, b)
        if isinstance(rest, int) and (rest == 0 or isinstance(b, int)):
            return quotient + (rest // b if isinstance(b, int) else 0)
        # What was split off may leave a negative rest, so a size that can't be negative stays whole.
        natural = bounds(a)[0] >= 0 and bounds(b)[0] >= 0
        return self._derive("//", a, b, 0 if natural else -math.inf, bounds(a)[1] if natural else math.inf)

    def mod(self, a: Dim, b: Dim) -> Dim:
        rest = self._divide(a, b)[1]
        if isinstance(rest, int) and (rest == 0 or isinstance(b, int)):
            return rest % b if isinstance(b, int) else 0
        low, high = bounds(b)
        return self._derive("%", a, b, min(low + 1, 0), max(high - 1, 0))

    def min(self, a: Dim, b: Dim) -> Dim:
        low, high = bounds(a - b)
        if high <= 0 or low >= 0:
            return a if high <= 0 else b
        return self._derive("min", a, b, *map(min, bounds(a), bounds(b)))

    def max(self, a: Dim, b: Dim) -> Dim:
        low, high = bounds(a - b)
        if high <= 0 or low >= 0:
            return a if low >= 0 else b
        return self._derive("max", a, b, *map(max, bounds(a), bounds(b)))

    def broadcast(self, a: Sym, b: Sym) -> Sym:
        """The size that two sizes broadcast to. It holds wherever they do broadcast."""
        members = _broadcast_members(a) | _broadcast_members(b)
        # Where n exceeds c, min(n, c) is c, which broadcasts with n only if it is 1.
        members -= {size for size in members if _is_capped_member(size, members)}
        for size in (a, b):
            if members <= _broadcast_members(size):
                return size
        key = ("broadcast", frozenset(map(id, members)))
        if key not in self._derived:
            low, high = max(min(a.low, b.low), 0), max(a.high, b.high)
            self._derived[key] = self.new(Atom("broadcast", (a, b), low, high))
        return cast(Sym, self._derived[key])

    def _divide(self, a: Dim, b: Dim) -> tuple[Dim, Dim]:
        """`a` as `quotient * b + rest`, where the quotient takes every term that `b` divides."""
        if same(b, 0):
            raise UnsupportedError("a size is divided by zero")
        (lead, scale), *lower = _terms(b).items()
        quotient: Terms = {}
        for product, coefficient in _terms(a).items():
            if coefficient % scale == 0 and all(product.count(i) >= lead.count(i) for i in lead):
                remaining = list(product)
                for i in lead:
                    remaining.remove(i)
                quotient[tuple(remaining)] = coefficient // scale
        whole = self.polynomial(quotient)
        rest = a - whole * b
        return (0, a) if lower and not same(rest, 0) else (whole, rest)

    def _derive(self, kind: str, a: Dim, b: Dim, low: float, high: float) -> Dim:
        key = (kind, *(x if isinstance(x, int) else (id(x),) for x in (a, b)))
        if key not in self._derived:
            self._derived[key] = self.new(Atom(kind, (a, b), low, high))
            if kind in ("min", "max") and isinstance(difference := a - b, Sym):
                self.thresholds.add(difference)
        return self._derived[key]


def _broadcast_members(size: Sym) -> set[Sym]:
    atom = size.atom
    if atom is None or atom.kind != "broadcast":
        return {size}
    return {member for operand in atom.operands for member in _broadcast_members(operand)}


def _is_capped_member(size: Sym, members: set[Sym]) -> bool:
    if size.atom is None or size.atom.kind != "min":
        return False
    a, b = size.atom.operands
    return any(n in members and isinstance(cap, int) and cap > 1 for n, cap in ((a, b), (b, a)))


def _terms(size: Dim) -> Terms:
    return size.terms if isinstance(size, Sym) else {(): size}


def bounds(size: Dim) -> tuple[float, float]:
    return (size.low, size.high) if isinstance(size, Sym) else (size, size)


def known(condition: object) -> bool:
    """Whether a comparison of sizes holds for certain: `known(n > 0)`."""
    return condition is True


def same(a: object, b: object) -> bool:
    """Whether two sizes or scalars are equal for certain. It never refuses, unlike `if a == b`."""
    return a is b or (isinstance(a, int | float | complex) and isinstance(b, int | float | complex) and a == b)


def same_shape(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def axis(dim: int, rank: int) -> int:
    """`dim` counted from the front. As in PyTorch, a 0-d tensor takes 0 and -1."""
    extent = max(rank, 1)
    if not -extent <= dim < extent:
        raise UnsupportedError(f"dim {dim} is out of range for a tensor of rank {rank}")
    return operator.index(dim) % extent


def axes(dims: int | Iterable[int] | None, rank: int) -> list[int]:
    """Sorted axes from one dim, several, or None for all. A 0-d tensor has none."""
    if dims is None or rank == 0:
        return list(range(rank))
    return sorted({axis(dim, rank) for dim in ([dims] if isinstance(dims, int) else dims)})


def broadcast_shapes(*shapes: Sequence[Dim]) -> list[Dim]:
    result: list[Dim] = []
    for position in range(-max(map(len, shapes)), 0):
        sizes = [shape[position] for shape in shapes if len(shape) >= -position and not same(shape[position], 1)]
        fixed = {size for size in sizes if isinstance(size, int)}
        if len(fixed) > 1:
            raise UnsupportedError(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} don't broadcast")
        if fixed or not sizes:
            result.append(fixed.pop() if fixed else 1)
        else:
            symbolic = cast("list[Sym]", sizes)
            result.append(functools.reduce(lambda a, b: a if a is b else a.sizes.broadcast(a, b), symbolic))
    return result
