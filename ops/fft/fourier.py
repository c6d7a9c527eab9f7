"""The unscaled discrete Fourier transform along one dim.

For a length that is not a power of two, ONNX Runtime's DFT is several times slower, and its error grows with the
length: in float32, 1e-4 of the largest result at 400 and 2e-2 at 100,000. So a short transform of such a length is a
matrix product, and a longer one is two, if its length has two short factors. Any other, or a dynamic one, runs in
float64, which takes hardly longer than float32.
"""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, axis, same
from atenforge.ops.runtimes.onnxruntime.target import is_onnxruntime

_LARGEST_MATRIX = 512


def transform(g: Builder, x: Tensor, dim: int, *, inverse: bool = False, onesided: bool = False) -> Tensor:
    """The sums of x[j] exp(-2 pi i jk / n), or with `inverse` their mirror image. Only a real `x` is `onesided`."""
    if inverse:
        return transform(g, x.conj(), dim, onesided=onesided).conj()
    n = x.shape[dim]
    bins = n // 2 + 1 if onesided else n
    if same(n, 1):
        return g.complex(x.real, x.imag)
    if isinstance(n, int) and _by_matrix(n):
        return _along(g, x, dim, _roots_of_unity(g, n, n, bins, x.real.dtype))
    if factors := _short_factors(n):
        z = g.narrow(_in_two_steps(g, x, dim, *factors), dim, 0, bins)
    else:
        z = _kernel(g, x, axis(dim, x.rank), bins, onesided)
    if x.is_complex:
        return z
    # Rounding noise in a part that must be zero would flip the phase of these bins between pi and -pi.
    return g.complex(z.real, g.where(g.positions(z, dim) * 2 % g.sizes.max(n, 1) == 0, 0, z.imag))


def real_inverse(g: Builder, half: Tensor, dim: int, n: Dim) -> Tensor:
    """The real signal of length `n` whose spectrum starts with the n // 2 + 1 bins of `half`, times n."""
    if isinstance(n, int) and _by_matrix(n):
        roots = _roots_of_unity(g, n, n // 2 + 1, n, half.real.dtype)
        mirrored = g.tensor([[1 if 2 * k % n == 0 else 2] for k in range(n // 2 + 1)], half.real.dtype)
        return _along(g, half.real, dim, roots.real * mirrored) + _along(g, half.imag, dim, roots.imag * mirrored)
    rest = g.flip(g.narrow(half, dim, 1, (n - 1) // 2), dim)
    whole = g.cat([half.conj(), rest], dim)
    shape = list(whole.shape)
    shape[dim] = n
    return transform(g, g.reshape(whole, shape), dim).real


def _is_power_of_two(n: Dim) -> bool:
    return isinstance(n, int) and n.bit_count() == 1


def _by_matrix(n: int) -> bool:
    return n <= _LARGEST_MATRIX and not _is_power_of_two(n)


def _short_factors(n: Dim) -> tuple[int, int] | None:
    """The two factors nearest to each other, if both are short and the runtime's own transform is the slow one."""
    if not isinstance(n, int) or _is_power_of_two(n) or n > _LARGEST_MATRIX**2:
        return None
    smaller = max(factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0)
    return (smaller, n // smaller) if n // smaller <= _LARGEST_MATRIX else None


def _in_two_steps(g: Builder, x: Tensor, dim: int, height: int, width: int) -> Tensor:
    """Transforms the columns of the signal as a matrix, turns each entry, then the rows (Cooley and Tukey 1965).

    With j = j₁ width + j₂ and k = k₁ + k₂ height, jk / n = j₁k₁ / height + j₂k₁ / n + j₂k₂ / width, but for an integer.
    """
    n, dtype = height * width, x.real.dtype
    columns = _roots_of_unity(g, height, height, height, dtype) @ g.unflatten(
        g.movedim(x, dim, -1), -1, [height, width]
    )
    # The n-th roots are products of two short tables, which keeps the file small.
    powers = g.unsqueeze(g.arange(height), 1) * g.arange(width)
    coarse, fine = _powers_of_root(g, height, height, torch.float64), _powers_of_root(g, n, width, torch.float64)
    turns = (g.take(coarse, 0, g.op.Div(powers, width)) * g.take(fine, 0, powers % width)).to(columns.dtype)
    rows = (columns * turns) @ _roots_of_unity(g, width, width, width, dtype)
    return g.movedim(g.flatten(g.transpose(rows), -2), -1, dim)


def _kernel(g: Builder, x: Tensor, dim: int, bins: Dim, onesided: bool) -> Tensor:
    if dim == 0:  # DFT takes the first axis for a batch.
        return g.squeeze(_kernel(g, g.unsqueeze(x, 0), 1, bins, onesided), 0)
    signal = g.pack(x) if x.is_complex else g.unsqueeze(x, -1)
    if is_onnxruntime(g.target) and not _is_power_of_two(x.shape[dim]):
        signal = signal.to(torch.float64)
    out = Like(signal.dtype, [*x.shape[:dim], bins, *x.shape[dim + 1 :], 2])
    if g.opset < 20:
        spectrum = g.op.DFT(signal, axis=dim, onesided=onesided, out=out)
    else:
        spectrum = g.op.DFT(signal, None, dim, onesided=onesided, out=out)
    return g.unpack(spectrum.to(x.real.dtype))


def _powers_of_root(g: Builder, n: int, count: int, dtype: torch.dtype) -> Tensor:
    """exp(-2 pi i k / n) for each k below `count`."""
    cosines = [0.0 if 4 * k in (n, 3 * n) else math.cos(math.tau * k / n) for k in range(count)]
    sines = [0.0 if 2 * k % n == 0 else -math.sin(math.tau * k / n) for k in range(count)]
    return g.complex(g.tensor(cosines, dtype), g.tensor(sines, dtype))


def _roots_of_unity(g: Builder, n: int, rows: int, columns: Dim, dtype: torch.dtype) -> Tensor:
    """The matrix of exp(-2 pi i jk / n). The file holds n values, which the runtime spreads out as it loads."""
    return g.take(_powers_of_root(g, n, n, dtype), 0, g.unsqueeze(g.arange(rows), 1) * g.arange(columns) % n)


def _along(g: Builder, x: Tensor, dim: int, matrix: Tensor) -> Tensor:
    return g.movedim(g.movedim(x, dim, -1) @ matrix, -1, dim)
