"""PyTorch's mutable, aliasing tensors, on top of the graph's immutable values.

A view remembers its parent and how it was taken. Reading it takes the view again if the parent has changed since,
and writing it rewrites the root. A model that writes through no view pays nothing for this.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import torch

from atenforge.ops import Tensor, UnsupportedError


@dataclasses.dataclass(frozen=True)
class View:
    take: Callable[[Tensor], Tensor]
    # (parent, new value of the view) -> new value of the parent, where there is a cheap way.
    put_back: Callable[[Tensor, Tensor], Tensor] | None
    # `reshape` and its like return a view or a copy depending on strides. Asked only once a write makes it matter.
    is_shared: Callable[[], bool]


@dataclasses.dataclass(eq=False)
class Cell:
    """The memory behind a variable: a root, or a view of its parent."""

    value: Tensor
    parent: Cell | None = None
    view: View | None = None
    parent_value: Tensor | None = None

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

    __slots__ = ("cell", "example")

    def __init__(self, value: Tensor, example: torch.Tensor | None = None) -> None:
        self.cell = Cell(value)
        # A real or fake tensor with the strides that this one has in PyTorch, if the front end knows them.
        self.example = example

    def view(self, value: Tensor, view: View) -> Variable:
        child = Variable(value)
        child.cell = Cell(value, self.cell, view, self.read())
        return child

    def become(self, other: Variable) -> None:
        """For `unsqueeze_` and its like, which change this object but neither its memory nor its earlier views."""
        self.cell, self.example = other.cell, other.example

    def read(self) -> Tensor:
        if self.cell.parent is not None:
            for cell in self.cell.ancestry()[1:]:
                parent, view = cell.parent, cell.view
                if parent and view and parent.value is not cell.parent_value and cell.still_shared():
                    cell.value, cell.parent_value = view.take(parent.value), parent.value
        return self.cell.value

    def write(self, value: Tensor) -> None:
        cells = self._sharing()
        views = [cell.view for cell in cells if cell.view]
        root, written = cells[0], value
        if all(view.put_back for view in views):
            for parent, view in zip(cells[-2::-1], views[::-1], strict=True):
                assert view.put_back
                written = view.put_back(parent.value, written)
            root.value = written
        else:
            root.value = _scatter_through(root.value, views, value)

    def _sharing(self) -> list[Cell]:
        self.read()
        cell = self.cell
        while cell.still_shared() and cell.parent:
            cell = cell.parent
        return self.cell.ancestry()


def _scatter_through(root: Tensor, views: list[View], value: Tensor) -> Tensor:
    """Takes the same views of each element's position, which shows where every written element belongs."""
    g = root.g
    if root.dtype != value.dtype:
        raise UnsupportedError("a write through this chain of views, which changes the dtype, is not supported")
    positions = g.reshape(g.arange(root.numel), root.shape)
    for view in views:
        positions = view.take(positions)
    return g.reshape(g.scatter(g.flatten(root), 0, g.flatten(positions), g.flatten(value)), root.shape)
