"""What to answer when autograd's formulas, which are C++, compare dynamic sizes.

Many only look for a shortcut, and the other way is right at every size. Some composite ops compare sizes that must be
equal anyway. Any other comparison is a site.
"""

from __future__ import annotations

import contextlib
import contextvars
import operator
from collections.abc import Iterator
from types import FrameType

from atenforge.converters.frontends.eager import internals
from atenforge.ops import Number, Sym, same

# Their tests for one element, for none, or for a column-major matrix. gradients_test.py runs each at such sizes.
_WITH_SHORTCUTS = {
    f"{name}Backward0" for name in "Addmm Cummax Cummin Cumsum LinalgDet Logcumsumexp Mm Prod".split()
} | {"ProdBackward1"}
# They test for no degrees of freedom. With a correction of at most 1 that is one element, and NaN either way.
_VARIANCES = {f"{name}Backward0" for name in "Std StdMean Var VarMean".split()}

_needs_equal_sizes = contextvars.ContextVar("needs_equal_sizes", default=False)


def is_shortcut(condition: Number, caller: FrameType | None) -> bool:
    """Whether False is a right answer whatever the sizes. `caller` is the innermost frame that is not ours."""
    node = internals.running_formula(caller)
    if node is not None and node.name().endswith("AccumulateGrad"):  # Whether it may keep a gradient without a copy.
        return True
    if node is None or _relation(condition) not in (operator.eq, operator.le):
        return False
    if node.name() in _VARIANCES:
        return internals.saved(node, "correction") in (None, 0, 1)
    return node.name() in _WITH_SHORTCUTS


def asks_if_empty(condition: Number) -> bool:
    return _relation(condition) is operator.eq and any(same(x, 0) for x in condition.formula[1:])


def compares_two_sizes(condition: Number) -> bool:
    return _relation(condition) is operator.eq and all(isinstance(x, Sym) for x in condition.formula[1:])


def is_required(condition: Number) -> bool:
    """Whether the op that is being called needs it to hold."""
    return _needs_equal_sizes.get() and compares_two_sizes(condition)


@contextlib.contextmanager
def needing_equal_sizes() -> Iterator[None]:
    token = _needs_equal_sizes.set(True)
    try:
        yield
    finally:
        _needs_equal_sizes.reset(token)


def _relation(condition: Number) -> object:
    return condition.formula[0] if condition.formula else None
