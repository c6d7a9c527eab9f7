"""Calls of torch's own functions that the capture must see through, or fail on as PyTorch does."""

import pytest
import torch
from torch.nn import functional

from atenforge.converters.api import export
from atenforge.converters.errors import CaptureError, UnsupportedModelError
from atenforge.converters.frontends.eager.tests.matching import assert_matches


def test_shapes_of_different_ranks_are_unequal_at_every_size():
    assert_matches(lambda x: x + 1 if x.shape != (4, 4, 1) else x - 1, [(torch.ones(n, 4),) for n in (3, 4, 1)])


def test_a_filtered_sum_inside_a_functional():
    def loss(x):
        return functional.gaussian_nll_loss(x, x * 2, x[:, :1].abs() + 1)

    assert_matches(loss)


def test_an_adaptive_pool_keeps_a_dynamic_axis():
    assert_matches(lambda x: functional.adaptive_max_pool2d(x[None], (None, 2), return_indices=True))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.unbind(2),
        lambda x: torch.gt(1, x),
        lambda x: functional.max_pool1d(x.sum(), 2),
    ],
)
def test_a_call_that_pytorch_rejects_fails_in_its_words(call):
    x = torch.ones(3, 4)
    with pytest.raises((IndexError, TypeError, RuntimeError)) as eager:
        call(x)
    with pytest.raises(CaptureError) as exported:
        export(call, (x,))
    assert str(eager.value).splitlines()[0] in str(exported.value)


def test_the_gaps_in_an_example_are_seen():
    with pytest.raises(UnsupportedModelError, match="not contiguous"):
        export(lambda x: x.as_strided([2, 2], [1, 2]), (torch.arange(8.0)[::2],))


def test_a_factory_takes_its_dtype_from_out():
    assert_matches(lambda x: torch.full([2, 3], 2, out=x.new_empty(2, 3)) * x.sum())


def test_an_untaken_branch_may_not_cast_to_out():
    def model(x):
        out = torch.zeros(3, 1, dtype=torch.float64)
        if x.sum() < 0:
            torch.gather(x, 1, torch.zeros(3, 1, dtype=torch.int64), out=out)
        return out

    with pytest.raises(UnsupportedModelError, match="float32, but goes to a float64"):
        export(model, (torch.ones(3, 4),))
