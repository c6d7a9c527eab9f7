"""What PyTorch asks of a distribution's parameters. One that is known only at run time is not checked."""

from __future__ import annotations

from atenforge.ops import Scalar, same
from atenforge.ops.core.arguments import below, reject_if


def require_positive(value: Scalar, name: str) -> None:
    reject_if(below(value, 0) or same(value, 0), f"a `{name}` that is not positive")


def require_probability(p: Scalar) -> None:
    reject_if(below(p, 0) or below(1, p), "a probability outside [0, 1]")
