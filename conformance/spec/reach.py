"""How a case says that it tests no lowering."""

from __future__ import annotations


def no_lowering() -> None:
    """In place of a case's lowerings: none of its forward samples reaches one, as when the op returns its argument."""
