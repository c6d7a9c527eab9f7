"""Scans give PyTorch's values at lengths on each side of a strip's, and however a product leaves the range."""

import functools
import math
from collections.abc import Callable
from typing import Any

import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.reduction import scans
from atenforge.ops.runtimes.choice import parse_target

SCANS: dict[str, Callable[..., Any]] = {
    "cumprod": lambda g, x, dim: [scans.cumprod(g, x, dim, dtype=None)],
    "cummax": scans.cummax,
    "cummin": scans.cummin,
    "logcumsumexp": lambda g, x, dim: [scans.logcumsumexp(g, x, dim)],
}


@functools.cache
def loaded(name: str, shape: tuple[int | str, ...], dim: int) -> LoadedModel:
    g = Builder(parse_target())
    return LoadedModel(assemble(g, SCANS[name](g, g.input("x", torch.float64, list(shape)), dim)))


def assert_as_eager(name: str, x: torch.Tensor, dim: int, *, dynamic: bool) -> None:
    shape = tuple(f"n{i}" for i in range(x.ndim)) if dynamic else tuple(x.shape)
    expected = getattr(torch, name)(x, dim)
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    atol = 1e-13 if name == "logcumsumexp" else 0
    torch.testing.assert_close(loaded(name, shape, dim).run([x]), expected, rtol=1e-12, atol=atol, equal_nan=True)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("length", [0, 1, 2, 15, 16, 17, 32, 33, 1001])
@pytest.mark.parametrize("name", SCANS)
def test_every_length(name: str, length: int, dynamic: bool) -> None:
    # Rounding makes ties, among which the latest index wins.
    x = (1 + torch.randn(2, length, 3, generator=torch.Generator().manual_seed(0)) / 8).double().round(decimals=1)
    x[1, length // 2 :, 0] = math.nan
    assert_as_eager(name, x, 1, dynamic=dynamic)


@pytest.mark.parametrize("shape", [(0, 40, 3), (2, 40, 0)])
@pytest.mark.parametrize("name", SCANS)
def test_another_dim_is_empty(name: str, shape: tuple[int, ...]) -> None:
    assert_as_eager(name, torch.ones(shape, dtype=torch.float64), 1, dynamic=True)


@pytest.mark.parametrize(
    "factors",
    [[0, 1e200, 1e200], [1e-200, 1e200, 1e200], [1e200, 1e-200, 1e-200], [1e200, 1e-160, 1e-160], [1e-200] * 3],
    ids=["zero_then_huge", "stretch_overflows", "stretch_vanishes", "stretch_is_subnormal", "prefix_vanishes"],
)
def test_a_product_whose_stretches_leave_the_range(factors: list[float]) -> None:
    for start in range(37):
        x = torch.ones(40, dtype=torch.float64)
        x[start : start + 3] = torch.tensor(factors, dtype=torch.float64)
        assert_as_eager("cumprod", x, 0, dynamic=False)
