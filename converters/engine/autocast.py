"""torch.export keeps an autocast region's ops without the casts that autocast puts before them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch

from atenforge.converters.engine.aliasing import aliased_parameter
from atenforge.converters.engine.torch_internals import OpOverload, composite, is_autocast, pytree
from atenforge.converters.engine.variables import Variable, map_nested
from atenforge.ops import HALVES, result_type

_ELIGIBLE = (*HALVES, torch.float32)


def cast_arguments(
    op: OpOverload, args: list[Any], kwargs: dict[str, Any], example: Any, devices: Collection[str]
) -> tuple[list[Any], dict[str, Any]]:
    """Each of autocast's policies gives an op's floating arguments one dtype, which is then its result's."""
    results = [x for x in pytree.tree_leaves(example) if isinstance(x, torch.Tensor)]
    leaves = pytree.tree_leaves((args, kwargs))
    operands = [x.read() for x in leaves if isinstance(x, Variable) and x.read().dtype in _ELIGIBLE]
    if not results or not operands or results[0].device.type not in devices:
        return args, kwargs
    dtype = results[0].dtype.to_real()
    # A composite op, such as einsum, is cast by way of the ops that it calls.
    names_dtype = any(isinstance(x, torch.dtype) for x in leaves) or op.name() in ("aten::type_as", "aten::to.other")
    one_result = len(results) == 1 or aliased_parameter(op) is None
    indirectly = composite(op) is not None and one_result and not names_dtype and result_type(*operands) != dtype
    if dtype not in _ELIGIBLE or not (is_autocast(op, results[0].device.type) or indirectly):
        return args, kwargs

    def cast(x: Any) -> Any:
        eligible = isinstance(x, Variable) and x.read().dtype in _ELIGIBLE and x.read().dtype != dtype
        return Variable(x.read().to(dtype), x.example) if eligible else x

    return map_nested(cast, args), {name: map_nested(cast, value) for name, value in kwargs.items()}
