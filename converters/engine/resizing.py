"""`out=` with a tensor of another shape than the result's, where that tensor shares its memory with others.

PyTorch resizes it where it stands: the result fills the memory from the tensor's first element on, in row-major order,
whatever the tensor's strides were.
"""

from __future__ import annotations

import functools
import operator

from atenforge.converters.engine import aliasing
from atenforge.converters.engine.checks import Checks
from atenforge.converters.engine.variables import Variable, View
from atenforge.ops import Dim, Tensor, UnsupportedError, known

_REASON = "`out=` resizes a tensor that shares its memory with another: pass one of the result's shape"


def resize_in_place(target: Variable, value: Tensor, checks: Checks) -> None:
    old, g = target.read(), value.g
    agreements = [a == b for a, b in zip(old.shape, value.shape, strict=False)]
    if old.rank == value.rank and not any(agrees is False for agrees in agreements):
        checks.require(functools.reduce(operator.and_, agreements), _REASON)
        target.write(g.reshape(value, old.shape))
        return
    root, start = _place_in_memory(target)
    checks.require(start + value.numel <= root.read().numel, _REASON)

    def take(whole: Tensor) -> Tensor:
        return g.reshape(g.narrow(g.flatten(whole), 0, start, value.numel), value.shape)

    target.become(root.view(take(root.read()), View(take, None, take, lambda x: x, lambda: True)))
    target.write(value)


def _place_in_memory(target: Variable) -> tuple[Variable, Dim]:
    """The tensor that owns the memory, and the position of the target's first element in it."""
    owner, *cells = target.sharing_cells()
    g, example = owner.value.g, owner.example
    is_row_major = example is not None and aliasing.hollow(example).is_contiguous()
    if not is_row_major or not known(target.read().numel > 0) or any(c.value.dtype != owner.value.dtype for c in cells):
        raise UnsupportedError(_REASON)
    positions = g.reshape(g.arange(owner.value.numel), owner.value.shape)
    for cell in cells:
        assert cell.view
        positions = cell.view.locate(positions)
    root = Variable(owner.value)
    root.cell = owner
    return root, g.size_from(g.select(g.flatten(positions), 0, 0), low=0)
