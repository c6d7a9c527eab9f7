"""PyTorch's mutable, aliasing tensors, on top of the graph's immutable values.

A view remembers its parent and how it was taken. Reading it takes the view again if the parent has changed since,
and writing it rewrites the root. A model that writes through no view pays nothing for this.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import torch

from atenforge.ops import Tensor, UnsupportedError

# Tells which of two cells, or of a cell and a branch, came first.
CLOCK = itertools.count()


@dataclasses.dataclass(frozen=True)
class View:
    take: Callable[[Tensor], Tensor]
    # (parent, new value of the view) -> new value of the parent, where there is a cheap way.
    put_back: Callable[[Tensor, Tensor], Tensor] | None
    # Where there is none: `locate` takes the same view of the elements' positions, and `restore` undoes what the view
    # does to their values, as `conj` does.
    locate: Callable[[Tensor], Tensor]
    restore: Callable[[Tensor], Tensor]
    # `reshape` and its like return a view or a copy depending on strides. Asked only once a write makes it matter.
    is_shared: Callable[[], bool]


@dataclasses.dataclass(eq=False)
class Cell:
    """The memory behind a variable: a root, or a view of its parent."""

    value: Tensor
    parent: Cell | None = None
    view: View | None = None
    parent_value: Tensor | None = None
    is_viewed: bool = False
    # A real or fake tensor with the strides that this one has in PyTorch, if the front end knows them.
    example: torch.Tensor | None = None
    # For a front end that runs the model: what the tensor holds for the example inputs, if they lead here.
    actual: torch.Tensor | None = None
    # While `value` is this one, no input has a part in it, and `actual` holds it for every run.
    fixed_value: Tensor | None = None
    born: int = dataclasses.field(default_factory=lambda: next(CLOCK))

    def ancestry(self) -> list[Cell]:
        """From the root down to this cell."""
        cells = [self]
        while (parent := cells[-1].parent) is not None:
            cells.append(parent)
        return cells[::-1]

    def still_shared(self) -> bool:
        if self.view is None or not self.view.is_shared():
            self.parent = self.view = None
        return self.parent is not None


class Variable:
    """One tensor object of the user's program."""

    __slots__ = ("cell",)

    def __init__(self, value: Tensor, example: torch.Tensor | None = None) -> None:
        self.cell = Cell(value, example=example)

    @property
    def example(self) -> torch.Tensor | None:
        return self.cell.example

    @example.setter
    def example(self, example: torch.Tensor | None) -> None:
        self.cell.example = example

    def view(self, value: Tensor, view: View) -> Variable:
        child, self.cell.is_viewed = Variable(value), True
        child.cell = Cell(value, self.cell, view, self.read())
        return child

    def become(self, other: Variable) -> None:
        """For `unsqueeze_` and its like, which change this object but neither its memory nor its earlier views."""
        self.cell = other.cell

    def shares_memory(self) -> bool:
        """Whether it is a view, or may have one."""
        return self.cell.is_viewed or self.cell.still_shared()

    def read(self) -> Tensor:
        if self.cell.parent is not None:
            for cell in self.cell.ancestry()[1:]:
                parent, view = cell.parent, cell.view
                if parent and view and parent.value is not cell.parent_value and cell.still_shared():
                    cell.value, cell.parent_value = view.take(parent.value), parent.value
        return self.cell.value

    def write(self, value: Tensor) -> None:
        cells = self.sharing_cells()
        views = [cell.view for cell in cells if cell.view]  # Each leads from the cell at its position to the next.
        cheap = next((position for position, view in enumerate(views) if view.put_back is None), len(views))
        if cheap < len(views):
            value = _scatter_through(cells[cheap:], value)
        for parent, view in reversed(list(zip(cells, views[:cheap], strict=False))):
            assert view.put_back
            value = view.put_back(parent.value, value)
        cells[0].value = value

    def sharing_cells(self) -> list[Cell]:
        """From the root down to its own, all up to date, with a copy counting as a root."""
        self.read()
        cell = self.cell
        while cell.still_shared() and cell.parent:
            cell = cell.parent
        return self.cell.ancestry()


def _scatter_through(cells: list[Cell], value: Tensor) -> Tensor:
    """The first cell's value after a write to the last. The same views of each element's position show where every
    written element belongs."""
    whole = cells[0].value
    g = whole.g
    if any(cell.value.dtype != whole.dtype for cell in cells):
        raise UnsupportedError("a write through this chain of views, which changes the dtype, is not supported")
    positions = g.reshape(g.arange(whole.numel), whole.shape)
    for cell in cells[1:]:
        assert cell.view
        positions, value = cell.view.locate(positions), cell.view.restore(value)
    return g.reshape(g.scatter(g.flatten(whole), 0, g.flatten(positions), g.flatten(value)), whole.shape)


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    return [map_nested(function, item) for item in value] if isinstance(value, list | tuple) else function(value)


def read(value: Any) -> Any:
    """`value` with each Variable replaced by what it holds now."""
    return map_nested(lambda x: x.read() if isinstance(x, Variable) else x, value)


def wrap(value: Any) -> Any:
    return map_nested(lambda x: Variable(x) if isinstance(x, Tensor) else x, value)
