"""How a family registers other ways to compute an ONNX op."""

from __future__ import annotations

from collections.abc import Callable, Collection

import torch

from atenforge.ops.core.rewrites import EXPANSIONS, Function
from atenforge.ops.runtimes.onnxruntime.tables import CPU_TUNING, REPAIRS


def expands(
    op: str, dtypes: Collection[torch.dtype], *, repair: bool = False, fixed_in: tuple[int, int] | None = None
) -> Callable[[Function], Function]:
    """Registers `function(g, *inputs, **attributes)` as the way to compute an ONNX op that the target lacks in
    `dtypes`. A `repair` is used even where ONNX Runtime has a kernel, because that kernel is wrong; with `fixed_in`,
    only for the versions before that one.

    The function may return None to decline. If it emits the same op again, that is not expanded by it twice.
    """
    return (REPAIRS if repair else EXPANSIONS).add(op, dtypes, fixed_in=fixed_in)


def tunes(op: str, dtypes: Collection[torch.dtype]) -> Callable[[Function], Function]:
    """As `expands`, for the form that suits ONNX Runtime's CPU provider."""
    return CPU_TUNING.add(op, dtypes)
