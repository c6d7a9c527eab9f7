import pytest
import torch

from atenforge.converters.api import verify
from atenforge.converters.diagnose.open_results import is_as_good
from atenforge.converters.frontends.source import Step
from atenforge.ops.core.tensor import Origin


def test_an_unsorted_topk_is_nobody_s_fault():
    x = torch.randn(6, 40, generator=torch.Generator().manual_seed(0))
    report = verify(lambda x: (x * 2).topk(9, sorted=False).values + 1, (x,))
    assert (report.op, report.fault) == ("aten.topk.default", "open")


def test_uninitialized_memory_is_blamed_on_the_op_that_gave_it():
    # This makes `empty` give NaN, where it could give zeros by chance.
    torch.use_deterministic_algorithms(True)
    try:
        report = verify(lambda x: (torch.empty_like(x) + x.sin()) * 2, (torch.ones(3, 4),))
    finally:
        torch.use_deterministic_algorithms(False)
    assert (report.op, report.fault) == ("aten.empty_like.default", "open")


@pytest.mark.parametrize(
    ("indices", "is_good"), [([2, 0], True), ([3, 2], True), ([0, 1], False), ([2, 2], False), ([0, 4], False)]
)
def test_only_indices_of_equal_values_are_as_good(indices, is_good):
    arguments = (torch.tensor([5.0, 1.0, 5.0, 5.0]), 2), {}
    step = Step(Origin(), None, torch.tensor([0, 2]), torch.ops.aten.topk.default, arguments, 1)
    assert is_as_good(step, torch.tensor(indices)) == is_good
