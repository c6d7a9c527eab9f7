from __future__ import annotations

from collections.abc import Callable, Iterator

import torch

from atenforge.conformance import Make, Sample, sample


def _signal(make: Make, *shape: int) -> torch.Tensor:
    return make(*shape, low=-1, high=1)


def complex_to_complex(make: Make) -> Iterator[Sample]:
    for scaling in range(3):
        yield sample(_signal(make, 3, 8, 5), [1], scaling, True)
        yield sample(_signal(make, 3, 8, 5), [2, 0], scaling, False)
    yield sample(_signal(make, 4), [], 0, True)
    yield sample(_signal(make, 600), [0], 1, True)


def real_to_complex(make: Make) -> Iterator[Sample]:
    for scaling in range(3):
        yield sample(_signal(make, 3, 8, 5), [2, 1], scaling, True)
        yield sample(_signal(make, 3, 8, 6), [0, 2], scaling, False)
    yield sample(_signal(make, 2, 601), [1], 1, True)


def complex_to_real(make: Make) -> Iterator[Sample]:
    for scaling, length in enumerate((8, 9, 9)):
        yield sample(_signal(make, 3, 5), [1], scaling, length)
        yield sample(_signal(make, 5, 4, 3), [2, 0], scaling, length)
    yield sample(_signal(make, 301), [0], 1, 600)
    yield sample(_signal(make, 301), [0], 1, 601)
    yield sample(_signal(make, 2, 1), [1], 0, 1)


def spacings(make: Make) -> Iterator[Sample]:
    for n in (1, 6, 7):
        yield sample(n, 0.25, dtype=make.dtype)
    yield sample(5)


def framings(make: Make) -> Iterator[Sample]:
    x, window = _signal(make, 2, 50), _signal(make, 9)
    yield sample(x, 12, 5, 9, window, normalized=True, return_complex=True)
    yield sample(x, 16, 3, 10, pad_mode="constant", return_complex=True)
    yield sample(x[0], 9, window=window.to(torch.complex64), pad_mode="circular")
    yield sample(x, 9, 4, window=window.to(torch.promote_types(make.dtype, torch.float64)), return_complex=True)
    for n_fft in (12, 13):
        yield sample(x, n_fft, 2, 9, window, center=False, return_complex=True, align_to_window=True)


def spectrograms(make: Make) -> Iterator[Sample]:
    window = torch.hamming_window(9)
    for length in (None, 11):
        yield sample(_signal(make, 2, 7, 6), 12, 4, 9, window, length=length)
    yield sample(_signal(make, 2, 5, 6), 9, 4, window=window, length=40)
    yield sample(_signal(make, 5, 6), 9, 9, window=window, center=False, normalized=True)
    yield sample(_signal(make, 2, 9, 6), 16, 1, 10)


def windows(*options: tuple[object, ...]) -> Callable[[Make], Iterator[Sample]]:
    def samples(make: Make) -> Iterator[Sample]:
        yield sample(6)
        for n in (0, 1, 2, 9):
            for arguments in ((True,), (False,), *options):
                yield sample(n, *arguments, dtype=make.dtype)

    return samples
