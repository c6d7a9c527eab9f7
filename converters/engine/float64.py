"""Refuses a model's float64 on a runtime that lacks it and has no CPU provider to hand it to.

Such a runtime would compute in float32 and say nothing. What loses nothing by that is let through: constants that fold,
Python's floats, a float64 scalar beside narrower tensors, and an input that the model converts at once.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import OpOverload, schema
from atenforge.converters.errors import ExportError
from atenforge.ops import Tensor, UnsupportedError
from atenforge.ops.core.compounds import Compound
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.targets import Target

_CONVERTING = op_set("aten::_to_copy aten::copy aten::copy_ aten::to aten::type_as prims::convert_element_type")
_READING_SIZES = op_set("aten::dim aten::numel aten::size aten::sym_numel aten::sym_size")


def check_arguments(target: Target, op: OpOverload, values: Mapping[str, Any]) -> None:
    if not _lacks_float64(target) or schema(op).name in _CONVERTING | _READING_SIZES:
        return
    tensors = list(_tensors(list(values.values())))
    # A tensor of rank 0 takes the dtype of the others.
    deciding = [x for x in tensors if x.rank and not x.is_integral] or tensors
    if any(map(_is_computed_float64, deciding)):
        raise UnsupportedError(_reason(target))


def check_results(target: Target, values: Mapping[str, Any], result: Any) -> None:
    if not _lacks_float64(target):
        return
    arguments = list(_tensors(list(values.values())))
    for x in _tensors(result):
        is_python_float = not arguments and x.rank == 0
        if _is_computed_float64(x) and not is_python_float and not any(x is argument for argument in arguments):
            raise UnsupportedError(_reason(target))
        if x.is_integral and x.constant is None and arguments and all(map(_is_computed_float64, arguments)):
            raise UnsupportedError(_reason(target))


def check_outputs(target: Target, outputs: Sequence[Tensor]) -> None:
    """Even a constant or an input is rounded on its way out."""
    if not _lacks_float64(target):
        return
    for x in _tensors(outputs):
        if x.dtype == torch.float64 and not x.is_empty and not _survives_float32(x.constant):
            raise ExportError(f"the model returns a float64 tensor, but {_reason(target)}")


def _lacks_float64(target: Target) -> bool:
    return not target.has_float64 and target.on_device is None


def _reason(target: Target) -> str:
    return (
        f"{target.runtime} has no float64, and would compute this in float32: "
        "use float32 here, as with `.float()`, or export for another runtime"
    )


def _tensors(value: Any) -> Iterator[Tensor]:
    """The real tensors in a value, or in lists of values."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)
    elif isinstance(value, Tensor):
        yield from [value] if isinstance(value, Compound) else value.parts or [value]


def _is_computed_float64(x: Tensor) -> bool:
    return x.dtype == torch.float64 and x.constant is None and not x.is_empty


def _survives_float32(constant: torch.Tensor | None) -> bool:
    return constant is not None and bool((constant.isfinite() & (constant.float() == constant)).all())
