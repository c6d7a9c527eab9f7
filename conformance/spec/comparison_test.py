import math

import pytest
import torch

from atenforge.conformance.spec.comparison import MismatchError, Results
from atenforge.conformance.spec.samples import sample

X = torch.linspace(0.1, 3, 7, dtype=torch.float64)


def compare(actual, expected):
    Results(sample(X), [actual], [expected]).assert_close(actual, expected)


def single(number):
    return torch.tensor(number, dtype=torch.float32).item()


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        pytest.param(X.exp().float().double(), X.exp(), id="result"),
        pytest.param(X.float().double().exp(), X.exp(), id="input"),
        pytest.param(X * single(math.log(2)), X * math.log(2), id="constant"),
        pytest.param((X * 1j).exp().cfloat().cdouble(), (X * 1j).exp(), id="complex"),
    ],
)
def test_a_float64_result_that_went_through_float32_is_a_mismatch(actual, expected, scale):
    with pytest.raises(MismatchError):
        compare(actual * scale, expected * scale)


def test_the_rounding_of_float64_itself_is_not():
    recomputed = (X.exp() + 100 - 100).log()
    assert not torch.equal(recomputed, X)
    compare(recomputed, X)
