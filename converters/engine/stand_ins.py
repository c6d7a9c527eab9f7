"""Values of the right type with nothing behind them.

A front end carries on with them after a call that failed. It also puts them in place of what a model updates, to see
whether the results depend on that: an ONNX file forgets between runs, so it would match such a model only once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch

from atenforge.converters.errors import StatefulModelError
from atenforge.ops import Builder, Dim, Like, Tensor
from atenforge.ops.core.dtypes import ONNX_TYPES
from atenforge.ops.core.liveness import live_values


def stand_in(g: Builder, dtype: torch.dtype, shape: Sequence[Dim | None]) -> Tensor:
    part = g.value(Like(dtype.to_real() if dtype.to_real() in ONNX_TYPES else torch.float32, shape))
    return g.complex(part, part) if dtype.is_complex else part


def carried_state(g: Builder, outputs: Sequence[Tensor], updated: Mapping[Tensor, str]) -> list[str]:
    """`updated` has the stand-ins with their names. Gives the names of those that the outputs need."""
    live = live_values(g.main, outputs)
    return [name for value, name in updated.items() if value.real in live]


def refuse_state(names: Sequence[str]) -> None:
    if names:
        raise StatefulModelError(names)
