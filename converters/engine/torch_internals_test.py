"""What the converters assume of torch's private APIs. A new torch that changes one fails here, by name."""

import pytest
import torch

from atenforge.converters.engine import schemas
from atenforge.converters.engine import torch_internals as internals
from atenforge.converters.engine.recorder import Recorder

aten = torch.ops.aten


@pytest.mark.parametrize(("number", "dtype"), internals.SCALAR_TYPES.items())
def test_scalar_type_numbers(number, dtype):
    assert aten.empty.memory_format([0], dtype=number).dtype == dtype


def test_schemas_give_defaults_and_writes():
    assert schemas.bind(aten.randint.default, [5, (2,)], {})["dtype"] == torch.int64
    assert schemas.bind(aten.max_pool2d.default, [None, 3], {})["kernel_size"] == [3, 3]
    assert [p.written for p in schemas.parameters(aten.add_.Tensor)] == [True, False, False]
    assert [p.symbolic for p in schemas.parameters(aten.select.int)] == [True, False, True]


@pytest.mark.parametrize(
    ("op", "twin"),
    [
        (aten.add_.Tensor, aten.add.Tensor),
        (aten.add.out, aten.add.Tensor),
        (aten.__iand__.Scalar, aten.__and__.Scalar),
        (aten.t_copy.default, aten.t.default),
        (aten.index_copy.default, None),
    ],
)
def test_twins(op, twin):
    assert schemas.twin(op) == twin


def test_composite_ops_are_recorded_whole_and_can_be_opened():
    x = torch.ones(2, 2)
    for function, expected in (
        (torch.square, aten.square.default),
        (internals.composite(aten.square.default), aten.pow.Tensor_Scalar),
    ):
        recorder = Recorder()
        recorder.record(function, [x])
        assert [node.target for node in recorder.graph.nodes if node.op == "call_function"] == [expected]
    assert internals.composite(aten.add.Tensor) is None
    assert internals.decomposition(aten.hardswish.default)(x).shape == x.shape


def test_a_fresh_size_cannot_be_specialized():
    size = internals.fresh_size(internals.ShapeEnv(), 0)
    assert internals.expression(size).is_Symbol
    assert size >= 0
    with pytest.raises(internals.GuardOnDataDependentSymNode):
        bool(size == 3)


def test_memory_sharing_shows_without_data():
    x = torch.empty(2, 3, device="meta")
    assert internals.shares_memory(x, x.reshape(-1))
    assert not internals.shares_memory(x, x.t().reshape(-1))
