"""Results that PyTorch leaves open, where another answer than its own is no fault."""

from __future__ import annotations

import torch

from atenforge.converters.diagnose.comparison import difference
from atenforge.converters.engine import schemas
from atenforge.converters.engine.torch_internals import OpOverload, schema
from atenforge.converters.frontends.source import Step
from atenforge.ops.core.inference import op_set

_PICKING = op_set("aten::argsort aten::kthvalue aten::median aten::mode aten::nanmedian aten::sort aten::topk")


def is_as_good(step: Step, actual: torch.Tensor) -> bool:
    """Whether `actual` picks the same values as PyTorch did: from other places, or in an order that is not promised."""
    if not isinstance(step.op, OpOverload) or schema(step.op).name not in _PICKING:
        return False
    call = schemas.bind(step.op, *step.arguments)
    if "dim" not in call or call.get("stable") or actual.shape != step.expected.shape:
        return False
    x, dim, picks = call["self"], call["dim"], [actual, step.expected]
    if step.position != 0:  # These are indices.
        places = [pick if pick.ndim == x.ndim else pick.unsqueeze(dim) for pick in picks]
        if not x.ndim or not _are_distinct_places(places[0], dim, x.shape[dim]):
            return False
        picks = [x.gather(dim, place) for place in places]
    if call.get("sorted") is False:
        picks = [pick.sort(dim).values for pick in picks]
    return difference(*picks) is None


def _are_distinct_places(indices: torch.Tensor, dim: int, size: int) -> bool:
    return bool(((indices >= 0) & (indices < size)).all() and indices.sort(dim).values.diff(dim=dim).all())
