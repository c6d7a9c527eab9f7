"""A family's case names what its samples reach, and the audit holds it to that."""

import pytest
import torch

from atenforge.conformance import OpCase, no_lowering, sample
from atenforge.conformance.harness import audit
from atenforge.ops import aten
from atenforge.ops.shape import diagonals
from atenforge.ops.sparse import conversions


def gaps(op, *lowerings):
    case = OpCase("tried", *lowerings, op=op, samples=lambda make: [sample(make(2, 3))], dtypes=[torch.float32])
    return audit.coverage_gaps(__name__, [case])


@pytest.mark.parametrize("named", [diagonals.tril, aten.tril.default, "aten::tril"])
def test_a_lowering_is_named_by_its_function_or_its_overload(named):
    assert gaps(torch.tril, named) == []
    (gap,) = gaps(torch.triu, named)
    assert gap.startswith("no sample of tried reaches") and gap.endswith("tril")


@pytest.mark.parametrize("named", [(), (no_lowering,)])
def test_a_case_that_reaches_a_lowering_must_name_one(named):
    assert gaps(torch.tril, *named) == ["tried names no lowering, but a sample reaches aten::tril"]


def test_a_case_that_reaches_none_must_say_so():
    assert gaps(lambda x: x, no_lowering) == []
    assert gaps(lambda x: x) == ["tried names no lowering: if it reaches none, give it `no_lowering`"]


def test_a_lowering_for_sparse_tensors_counts():
    assert gaps(lambda x: x.to_sparse().to_dense(), conversions.to_dense) == []
    assert gaps(torch.tril, conversions.to_dense) == ["no sample of tried reaches to_dense"]
