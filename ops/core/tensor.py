"""The typed values that lowerings compute with, and the nodes that make them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch

from atenforge.ops.core.dtypes import dtype_name, is_integral
from atenforge.ops.core.sizes import Dim, Shape

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder


class Like(NamedTuple):
    """The type of a node's output. None stands for a size that only the run can tell."""

    dtype: torch.dtype
    shape: Sequence[Dim | None]


class Origin(NamedTuple):
    """The call in the user's model that a node comes from."""

    op: str = ""
    module: str = ""
    source: str = ""


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    op: str  # "Relu", or with its domain if that is not the standard one: "com.microsoft::Gelu".
    inputs: Sequence[Tensor | None]
    attributes: dict[str, Any]
    origin: Origin
    outputs: Sequence[Tensor] = ()
    label: str = ""  # Starts its name in the file, which a runtime quotes if the node fails.
    omitted: Sequence[int] = ()  # The positions of optional outputs that the file does not ask for.

    def bodies(self) -> list[Graph]:
        return [attribute for attribute in self.attributes.values() if isinstance(attribute, Graph)]


@dataclasses.dataclass(eq=False)
class Graph:
    """The main graph, or the body of an If or Loop."""

    parent: Graph | None = None
    inputs: list[Tensor] = dataclasses.field(default_factory=list)
    nodes: list[Node] = dataclasses.field(default_factory=list)
    outputs: list[Tensor] = dataclasses.field(default_factory=list)
    # What has been computed here, so that it is not computed again.
    memo: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def recall(self, key: Any) -> Any:
        graph: Graph | None = self
        while graph is not None:
            if (found := graph.memo.get(key)) is not None:
                return found
            graph = graph.parent
        return None


class Tensor:
    """An immutable value in the graph.

    Operators don't promote: both tensors have one dtype, which a scalar takes on. `//` and `%` are Python's.
    `&`, `|`, `^` and `~` are logical on bools and bitwise on integers.
    """

    __slots__ = ("constant", "dtype", "g", "name", "node", "packed", "parts", "shape")

    def __init__(self, g: Builder, dtype: torch.dtype, shape: Shape, node: Node | None = None) -> None:
        self.g, self.dtype, self.shape, self.node = g, dtype, shape, node
        self.name: str | None = None
        self.constant: torch.Tensor | None = None
        # A complex tensor is its real and imaginary parts; `packed` holds both, if such a tensor is at hand.
        self.parts: tuple[Tensor, Tensor] | None = None
        self.packed: Tensor | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> Dim:
        return math.prod(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def is_empty(self) -> bool:
        """Whether it has no elements for certain."""
        return any(isinstance(size, int) and size == 0 for size in self.shape)

    @property
    def is_complex(self) -> bool:
        return self.parts is not None

    @property
    def is_floating(self) -> bool:
        return self.dtype.is_floating_point

    @property
    def is_integral(self) -> bool:
        return is_integral(self.dtype)

    @property
    def real(self) -> Tensor:
        return self.parts[0] if self.parts else self

    @property
    def imag(self) -> Tensor:
        return self.parts[1] if self.parts else self.g.full(self.shape, 0, self.dtype)

    def conj(self) -> Tensor:
        return self.g.complex(self.real, -self.imag) if self.parts else self

    def to(self, dtype: torch.dtype | None) -> Tensor:
        return self if dtype is None or dtype == self.dtype else self.g.cast(self, dtype)

    def __repr__(self) -> str:
        return f"Tensor({dtype_name(self.dtype)}{list(self.shape)})"

    def __bool__(self) -> NoReturn:
        raise TypeError("a graph value has no truth value while the graph is built; use g.where or g.cond")

    __hash__ = object.__hash__

    def __add__(self, other: Any) -> Tensor:
        return self.g.binary("Add", self, other)

    def __sub__(self, other: Any) -> Tensor:
        return self.g.binary("Sub", self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return self.g.binary("Sub", other, self)

    def __mul__(self, other: Any) -> Tensor:
        return self.g.binary("Mul", self, other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.g.divide(self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return self.g.divide(other, self)

    def __floordiv__(self, other: Any) -> Tensor:
        return self.g.floor_divide(self, other)

    def __rfloordiv__(self, other: Any) -> Tensor:
        return self.g.floor_divide(other, self)

    def __mod__(self, other: Any) -> Tensor:
        return self.g.remainder(self, other)

    def __rmod__(self, other: Any) -> Tensor:
        return self.g.remainder(other, self)

    def __pow__(self, other: Any) -> Tensor:
        return self.g.binary("Pow", self, other)

    def __rpow__(self, other: Any) -> Tensor:
        return self.g.binary("Pow", other, self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.g.matmul(self, other)

    def __neg__(self) -> Tensor:
        return self.g.op.Neg(self)

    def __abs__(self) -> Tensor:
        return self.g.hypot(self.real, self.imag) if self.parts else self.g.op.Abs(self)

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return self.g.binary("Equal", self, other)

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return ~(self == other)

    def __lt__(self, other: Any) -> Tensor:
        return self.g.binary("Less", self, other)

    def __le__(self, other: Any) -> Tensor:
        return self.g.binary("LessOrEqual", self, other)

    def __gt__(self, other: Any) -> Tensor:
        return self.g.binary("Greater", self, other)

    def __ge__(self, other: Any) -> Tensor:
        return self.g.binary("GreaterOrEqual", self, other)

    def __and__(self, other: Any) -> Tensor:
        return self.g.binary(self._logical("And"), self, other)

    def __or__(self, other: Any) -> Tensor:
        return self.g.binary(self._logical("Or"), self, other)

    def __xor__(self, other: Any) -> Tensor:
        return self.g.binary(self._logical("Xor"), self, other)

    def __invert__(self) -> Tensor:
        return self.g.emit(self._logical("Not"), [self])[0]

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def _logical(self, op: str) -> str:
        return op if self.dtype == torch.bool else f"Bitwise{op}"
