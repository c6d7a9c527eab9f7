"""Small tools for numerical code, here and in other families."""

from __future__ import annotations

from collections.abc import Sequence

from atenforge.ops import Builder, Tensor, opmath


def literal(x: Tensor | None) -> bool | int | float | complex | None:
    """The value of a 0-d constant, or None for any other tensor."""
    if x is not None and x.parts:
        real, imag = map(literal, x.parts)
        return None if real is None or imag is None else real + imag * 1j if imag else real
    return None if x is None or x.rank or x.constant is None else x.constant.item()


def widened(x: Tensor) -> Tensor:
    """`x` in the dtype that PyTorch computes it in."""
    return x.to(opmath(x.dtype))


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """c[0] + c[1] x + c[2] x^2 + ..., of degree one or more, by Horner's rule."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def negated_where(g: Builder, condition: Tensor, x: Tensor) -> Tensor:
    """A product keeps the sign of a zero, which a selection would lose."""
    return x * g.where(condition, -1, g.tensor(1, x.real.dtype))


def with_sign_of(g: Builder, magnitude: Tensor, x: Tensor) -> Tensor:
    return negated_where(g, g.signbit(x), magnitude)
