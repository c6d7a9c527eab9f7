"""What samples can't show: runs that must fail loudly, and writes through the less common views."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest
import torch

from atenforge.conformance.exporting import export
from atenforge.converters.errors import UnsupportedModelError

_DYNAMIC = ({0: torch.export.Dim.AUTO},)


class Calls(torch.nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: torch.Tensor) -> Any:
        return self.function(x)


def test_a_chunk_takes_any_size_that_keeps_its_count() -> None:
    program = export(Calls(lambda x: x.chunk(3)), (torch.rand(9, 2),), dynamic_shapes=_DYNAMIC)
    for size in (3, 5, 20):
        x = torch.rand(size, 2)
        torch.testing.assert_close(program(x), x.chunk(3))
    with pytest.raises(Exception, match="holds only for sizes that give 3"):
        program(torch.rand(4, 2))


def test_reading_the_bits_of_a_nan_fails() -> None:
    program = export(Calls(lambda x: x.view(torch.int32)), (torch.rand(2),))
    assert program(torch.tensor([1.0, -0.0]))[0].tolist() == [0x3F800000, -(2**31)]
    with pytest.raises(Exception, match=r"bits.of.a.NaN"):
        program(torch.tensor([1.0, torch.nan]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.t().as_strided_scatter(x[0, :2], (2,), (1,)),
        lambda x: x[1:].as_strided((2,), (1,), 0),
    ],
)
def test_memory_in_another_order_is_refused(function: Callable[[torch.Tensor], Any]) -> None:
    with pytest.raises(UnsupportedModelError, match="contiguous"):
        export(Calls(function), (torch.rand(3, 4),))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.diagonal(1),
        lambda x: x.chunk(2)[1],
        lambda x: x.tensor_split([1, 3], 1)[1],
        lambda x: x.unfold(1, 2, 3),
        lambda x: x.movedim(0, 1)[0],
        lambda x: x.as_strided((2, 2), (1, 6), 3),
        lambda x: x.t().as_strided((2,), (1,)),
    ],
)
def test_a_write_to_a_view_reaches_its_base(view: Callable[[torch.Tensor], torch.Tensor]) -> None:
    def write(x: torch.Tensor) -> torch.Tensor:
        x = x.clone()
        view(x).copy_(view(x.flip(0, 1)))
        return x

    program = export(Calls(write), (torch.rand(4, 6),), dynamic_shapes=_DYNAMIC)
    x = torch.rand(7, 6)
    torch.testing.assert_close(program(x)[0], write(x))
