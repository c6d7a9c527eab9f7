import pytest
import torch

from atenforge.conformance.spec.samples import Make, sample
from atenforge.conformance.spec.thresholds import ALWAYS_RUN, around, at_thresholds


def test_a_point_lies_between_its_neighbours_in_the_dtype():
    assert around(torch.float32, 1, 0).tolist() == [1 - 2**-24, 1, 1 + 2**-23, -(2**-149), 0, 2**-149]
    assert around(torch.bfloat16, -2).tolist() == [-2 - 2**-6, -2, -2 + 2**-7]
    assert around(torch.int64, 2**53).tolist() == [2**53 - 1, 2**53, 2**53 + 1]


def test_more_samples_than_a_subset_runs_are_an_error():
    case = at_thresholds("sign", torch.sign, lambda make: [sample(make(2))] * (ALWAYS_RUN + 1))
    with pytest.raises(ValueError, match="would run only"):
        list(case.samples(Make(torch.float32)))
