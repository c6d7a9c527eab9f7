"""Refuses a call that PyTorch rejects.

`export` runs a call on the example, so PyTorch checks its arguments. But a call in TorchScript, or in a branch that the
example does not take, meets its lowering alone. These tests go by what is certain while the graph is built, and add no
node to it, as comparing a dynamic size would.
"""

from __future__ import annotations

from collections.abc import Sequence

from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.numbers import Scalar
from atenforge.ops.core.sizes import Dim, Sym, bounds


def reject_if(is_invalid: bool, what: str) -> None:
    if is_invalid:
        raise UnsupportedError(f"PyTorch rejects {what}")


def below(a: Scalar, b: Scalar) -> bool:
    """Whether `a < b` for certain."""
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a < b
    return isinstance(a, int | Sym) and isinstance(b, int | Sym) and bounds(a - b)[1] < 0


def differ(a: Dim, b: Dim) -> bool:
    """Whether `a != b` for certain."""
    return below(a, b) or below(b, a)


def shapes_differ(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    return len(a) != len(b) or any(map(differ, a, b))
