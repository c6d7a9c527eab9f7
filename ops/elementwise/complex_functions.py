"""The elementary functions of a complex argument.

The branch cuts are C99's, where the sign of a zero tells the two sides apart. The formulas for the square root and
the inverse functions are Kahan's (Branch cuts for complex elementary functions, 1987).
"""

from __future__ import annotations

import math

import torch

from atenforge.ops import COMPLEX, Builder, Tensor, expands
from atenforge.ops.elementwise.numerics import with_sign_of
from atenforge.ops.elementwise.trigonometry import atan2

# Beyond this, tanh is 1 to the last digit.
_SATURATED = 20.0


@expands("Reciprocal", COMPLEX)
def reciprocal(g: Builder, z: Tensor) -> Tensor:
    return 1 / z


@expands("Exp", COMPLEX)
def exp(g: Builder, z: Tensor) -> Tensor:
    # In two factors, since a part of the result may be finite where its size is not.
    root = g.exp(z.real / 2)
    turn = g.where(z.real == -math.inf, 0, z.imag)
    return g.complex(root * g.op.Cos(turn) * root, _product(g, _product(g, root, g.op.Sin(turn)), root))


@expands("Log", COMPLEX)
def log(g: Builder, z: Tensor) -> Tensor:
    a, b = abs(z.real), abs(z.imag)
    large = g.maximum(a, b)
    ratio = g.where(a == b, 1, g.minimum(a, b) / large)
    log_size = g.where(g.isinf(z), math.inf, g.log(large) + g.log1p(ratio * ratio) / 2)
    return g.complex(log_size, atan2(g, z.imag, z.real))


@expands("Sqrt", COMPLEX)
def sqrt(g: Builder, z: Tensor) -> Tensor:
    a, b = abs(z.real), abs(z.imag)
    # An exact scaling towards 1 keeps the sum from overflowing, and its half from underflowing.
    scale = g.where(g.maximum(a, b) > 1, 1 / 16, g.tensor(16, a.dtype))
    large = g.sqrt((a * scale + g.hypot(a * scale, b * scale)) / 2) / g.sqrt(scale)
    small = g.where((b == 0) | g.isinf(b), b, b / (2 * large))
    left = z.real < 0
    return g.complex(g.where(left, small, large), with_sign_of(g, g.where(left, large, small), z.imag))


@expands("Pow", COMPLEX)
def power(g: Builder, z: Tensor, exponent: Tensor) -> Tensor:
    """In complex128, because the exponential magnifies the rounding of its argument."""
    wide = g.exp(_unbounded_product(g, exponent.to(torch.complex128), g.log(z.to(torch.complex128))))
    return wide.to(z.dtype)


@expands("Sinh", COMPLEX)
def sinh(g: Builder, z: Tensor) -> Tensor:
    a, b = z.real, z.imag
    return g.complex(_product(g, g.op.Sinh(a), g.op.Cos(b)), _product(g, g.op.Cosh(a), g.op.Sin(b)))


@expands("Cosh", COMPLEX)
def cosh(g: Builder, z: Tensor) -> Tensor:
    a, b = z.real, z.imag
    return g.complex(g.op.Cosh(a) * g.op.Cos(b), _product(g, g.op.Sinh(a), g.op.Sin(b)))


@expands("Tanh", COMPLEX)
def tanh(g: Builder, z: Tensor) -> Tensor:
    """(sinh a cosh a + i sin b cos b) / (sinh^2 a + cos^2 b), whose denominator does not cancel."""
    a, b = g.clamp(z.real, -_SATURATED, _SATURATED), g.where(g.isinf(z.real), 0, z.imag)
    sinh_a, cos_b = g.op.Sinh(a), g.op.Cos(b)
    denominator = sinh_a * sinh_a + cos_b * cos_b
    decay = g.exp(2 * (abs(a) - abs(z.real)))
    return g.complex(sinh_a * g.op.Cosh(a) / denominator, g.op.Sin(b) * cos_b / denominator * decay)


@expands("Sin", COMPLEX)
def sin(g: Builder, z: Tensor) -> Tensor:
    return _mirrored(g, sinh(g, _mirrored(g, z)))


@expands("Cos", COMPLEX)
def cos(g: Builder, z: Tensor) -> Tensor:
    return cosh(g, _mirrored(g, z)).conj()


@expands("Tan", COMPLEX)
def tan(g: Builder, z: Tensor) -> Tensor:
    return _mirrored(g, tanh(g, _mirrored(g, z)))


@expands("Asin", COMPLEX)
def asin(g: Builder, z: Tensor) -> Tensor:
    below, above = _roots_of_distances(g, z)
    return g.complex(atan2(g, z.real, (below * above).real), g.op.Asinh((below.conj() * above).imag))


@expands("Acos", COMPLEX)
def acos(g: Builder, z: Tensor) -> Tensor:
    below, above = _roots_of_distances(g, z)
    return g.complex(2 * atan2(g, below.real, above.real), g.op.Asinh((above.conj() * below).imag))


@expands("Atan", COMPLEX)
def atan(g: Builder, z: Tensor) -> Tensor:
    return _mirrored(g, atanh(g, _mirrored(g, z)))


@expands("Asinh", COMPLEX)
def asinh(g: Builder, z: Tensor) -> Tensor:
    return _mirrored(g, asin(g, _mirrored(g, z)))


@expands("Acosh", COMPLEX)
def acosh(g: Builder, z: Tensor) -> Tensor:
    angle = acos(g, z)
    return g.complex(abs(angle.imag), with_sign_of(g, angle.real, z.imag))


@expands("Atanh", COMPLEX)
def atanh(g: Builder, z: Tensor) -> Tensor:
    # Beyond this the squares would overflow, and the result is +-i pi / 2 to the last digit.
    limit = math.sqrt(torch.finfo(z.real.dtype).max) / 4
    a, b = g.minimum(abs(z.real), limit), g.minimum(abs(z.imag), limit)
    a = g.where(g.isinf(z.imag), 0, a)
    real = g.log1p(4 * a / ((1 - a) * (1 - a) + b * b)) / 4
    imag = atan2(g, 2 * b, (1 - a) * (1 + a) - b * b) / 2
    return g.complex(with_sign_of(g, real, z.real), with_sign_of(g, imag, z.imag))


def _mirrored(g: Builder, z: Tensor) -> Tensor:
    """i conj(z), which turns an odd circular function into its hyperbolic twin and back."""
    return g.complex(z.imag, z.real)


def _roots_of_distances(g: Builder, z: Tensor) -> tuple[Tensor, Tensor]:
    """sqrt(1 - z) and sqrt(1 + z). The imaginary part is not added to, which would lose the sign of a zero."""
    return sqrt(g, g.complex(1 - z.real, -z.imag)), sqrt(g, g.complex(1 + z.real, z.imag))


def _product(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """a b, where zero times anything is zero: a function that is real on the real axis stays so when it overflows."""
    product = a * b
    return g.where(g.isnan(product) & ((a == 0) | (b == 0)), 0, product)


def _unbounded_product(g: Builder, z: Tensor, w: Tensor) -> Tensor:
    """z w, where an infinite factor gives an infinite product even if the plain formula has only NaNs (C99, G.5.1)."""

    def direction(factor: Tensor) -> Tensor:
        infinite = g.isinf(factor)
        parts = (factor.real, factor.imag)
        return g.complex(
            *(g.where(g.isnan(x) | (infinite ^ g.isinf(x)), 0, g.where(infinite, g.op.Sign(x), x)) for x in parts)
        )

    product = z * w
    lost = g.isnan(product.real) & g.isnan(product.imag) & (g.isinf(z) | g.isinf(w))
    return g.where(lost, direction(z) * direction(w) * math.inf, product)
