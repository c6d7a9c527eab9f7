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
from atenforge.ops import Number, Sym

# Their tests for one element, for none, or for a column-major matrix. gradients_test.py runs each at such sizes.
_WITH_SHORTCUTS = {
    f"{name}Backward0" for name in "Addmm Cummax Cummin Cumsum LinalgDet Logcumsumexp Mm Prod".split()
} | {"ProdBackward1"}
# They test for no degrees of freedom. With a correction of at most 1 that is one element, and NaN either way.
_VARIANCES = {f"{name}Backward0" for name in "Std StdMean Var VarMean".split()}
# They skip a step that would have nothing to work on.
_WITH_OPTIONAL_WORK = {"FftR2CBackward0", "FftC2RBackward0"}
_RELATIONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)

_needs_equal_sizes = contextvars.ContextVar("needs_equal_sizes", default=False)


def general_answer(condition: Number, caller: FrameType | None) -> bool | None:
    """The answer that is right whatever the sizes, if any is. `caller` is the innermost frame that is not ours."""
    if (node := internals.running_formula(caller)) is None:
        return None
    name, relation = node.name(), _relation(condition)
    if name.endswith("AccumulateGrad"):  # It asks whether it may keep a gradient without a copy.
        return False
    if name in _WITH_OPTIONAL_WORK and relation is operator.gt:
        return True
    has_shortcut = name in _WITH_SHORTCUTS or (
        name in _VARIANCES and internals.saved(node, "correction") in (None, 0, 1)
    )
    return False if has_shortcut and relation in (operator.eq, operator.le) else None


def unless_empty(condition: Number) -> bool | None:
    """What a comparison of a size with 0 or 1 gives for every size but 0, if that is one answer."""
    if _relation(condition) not in _RELATIONS:
        return None
    relation, size, bound = condition.formula
    if not (isinstance(size, Sym) and size.low >= 0 and type(bound) is int and bound in (0, 1)):
        return None
    return bool(relation(1, bound)) if relation(1, bound) == relation(2, bound) else None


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
