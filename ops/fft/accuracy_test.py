"""Long transforms, where a poor kernel shows."""

import pytest
import torch

from atenforge.conformance.exporting import export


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


@pytest.mark.parametrize("n", [514, 1001, 48_000])
def test_a_length_with_two_short_factors_is_two_products(n):
    def transforms(z):
        return torch.fft.fft(z, dim=0), torch.fft.ifft(z, dim=0), torch.fft.irfft(z, n, dim=0)

    z = torch.randn(n, 2, dtype=torch.complex128, generator=torch.Generator().manual_seed(0))
    program = export(transforms, (z,))
    assert "DFT" not in {node.op_type for node in program.model_proto.graph.node}
    for actual, exact in zip(program(z), transforms(z), strict=True):
        assert (actual - exact).abs().max() < 1e-14 * exact.abs().max()


def test_istft_fails_where_the_windows_leave_gaps():
    spectra = torch.ones(5, 4, dtype=torch.complex64)
    program = export(lambda z, w: torch.istft(z, 8, 8, window=w), (spectra, torch.ones(8)))
    with pytest.raises(Exception, match="uncovered"):
        program(spectra, torch.hann_window(8))
