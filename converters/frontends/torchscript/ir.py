"""A TorchScript graph as plain data."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from atenforge.converters.engine.control.values import Label
from atenforge.converters.engine.torch_internals import OpOverload
from atenforge.ops.core.tensor import Origin

MAX_BLOCK_DEPTH = 100
REQUIRED = object()


@dataclasses.dataclass(frozen=True)
class Type:
    kind: str  # "Tensor", "Int", "List", "Optional" and so on.
    contained: tuple[Type, ...]
    text: str


@dataclasses.dataclass(frozen=True)
class Member(Label):
    """A member of an enum."""

    name: str
    value: Any


@dataclasses.dataclass(eq=False)
class Node:
    """Values are numbers, unique in their graph."""

    kind: str  # "aten::add"
    overload: str  # "aten::add.int", or the kind if the node matches no schema.
    signature: str  # The whole schema, or nothing.
    op: OpOverload | None
    inputs: list[int]
    outputs: list[int]
    blocks: list[Block]
    attributes: dict[str, Any]
    # Asked only of the nodes that run: a scripted model is mostly branches that don't.
    locate: Callable[[], tuple[str, str]]
    input_types: Callable[[], list[Type]]
    output_types: Callable[[], list[Type]]

    @functools.cached_property
    def origin(self) -> Origin:
        return Origin(str(self.op) if self.op else self.kind.replace("::", "."), *self.locate())

    @functools.cached_property
    def used(self) -> set[int]:
        """The values from outside that it or its blocks read."""
        return set(self.inputs).union(*(block.free for block in self.blocks))


@dataclasses.dataclass(eq=False)
class Block:
    inputs: list[int]
    nodes: list[Node]
    outputs: list[int]

    @functools.cached_property
    def free(self) -> set[int]:
        used = set(self.outputs).union(*(node.used for node in self.nodes))
        return used.difference(self.inputs, *(node.outputs for node in self.nodes))

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    default: Any = REQUIRED


@dataclasses.dataclass(frozen=True, repr=False)
class Script:
    """A function, or a module's method, with every call in it inlined. `parse_ir` returns one."""

    name: str
    parameters: list[Parameter]
    body: Block  # Its first input is `owner`, if there is one.
    owner: Any
    # Runs it in TorchScript's own interpreter.
    run: Callable[..., Any]
    # Takes `body`'s inputs, a limit on loops' passes and whether to stay on the CPU. Raises what a run would.
    attempt: Callable[[list[Any], int, bool], None]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.run(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<TorchScript {self.name}({', '.join(f'{p.name}: {p.type.text}' for p in self.parameters)})>"
