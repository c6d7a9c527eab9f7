"""Long transforms, where a poor kernel shows."""

import pytest
import torch

from atenforge.converters.api import export


def spectrum(x):
    return torch.fft.rfft(x)


@pytest.fixture(scope="module")
def of_any_length():
    return export(spectrum, (torch.zeros(10),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))


def assert_accurate(actual, x):
    exact = torch.fft.rfft(x.double())
    assert (actual - exact).abs().max() < 1.3e-6 * exact.abs().max()
    assert actual[0].imag == 0
    assert len(x) % 2 or actual[-1].imag == 0


@pytest.mark.parametrize("n", [400, 1000, 4096, 16_000, 100_003])
def test_error_does_not_grow_with_the_length(of_any_length, n):
    x = torch.randn(n, generator=torch.Generator().manual_seed(0))
    assert_accurate(*of_any_length(x), x)
    assert_accurate(*export(spectrum, (x,))(x), x)


def test_istft_fails_where_the_windows_leave_gaps():
    spectra = torch.ones(5, 4, dtype=torch.complex64)
    program = export(lambda z, w: torch.istft(z, 8, 8, window=w), (spectra, torch.ones(8)))
    with pytest.raises(Exception, match="uncovered"):
        program(spectra, torch.hann_window(8))
