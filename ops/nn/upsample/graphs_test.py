"""What the generated test can't see: which nodes a model gets, and a result that PyTorch itself gets wrong."""

from __future__ import annotations

import functools
from typing import Any

import pytest
import torch
from torch.nn import functional

from atenforge.conformance.exporting import export

_ANY_IMAGE = ({0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC},)


class Interpolate(torch.nn.Module):
    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.resize = functools.partial(functional.interpolate, **options)

    def forward(self, x: torch.Tensor) -> Any:
        return self.resize(x)


@pytest.mark.parametrize("scale", [0.5, 2.0, 3.0])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_usual_scale_is_one_resize(mode: str, scale: float) -> None:
    program = export(Interpolate(scale_factor=scale, mode=mode), (torch.rand(2, 3, 8, 10),), dynamic_shapes=_ANY_IMAGE)
    assert [node.op_type for node in program.model_proto.graph.node] == ["Resize"]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_pytorchs_elements_from_every_size(mode: str) -> None:
    model = Interpolate(size=(82, 49), mode=mode)
    program = export(model, (torch.rand(2, 3, 8, 10),), dynamic_shapes=_ANY_IMAGE)
    for size in range(2, 120):
        x = torch.rand(1, 3, size, 121 - size)
        assert torch.equal(program(x)[0], model(x))


def test_an_antialiased_column_is_the_transpose_of_a_row() -> None:
    x = torch.rand(1, 2, 5, 3)
    program = export(Interpolate(size=(9, 1), mode="bilinear", antialias=True), (x,))
    row = functional.interpolate(x.mT, size=(1, 9), mode="bilinear", antialias=True)
    torch.testing.assert_close(program(x)[0], row.mT)
