"""`torch._foreach_add_` and its like, which optimizers call: the plain op, on each tensor of the lists in turn."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.converters.frontends.eager.overrides.table import overrides
from atenforge.converters.frontends.eager.trace import Trace

_PREFIX = "_foreach_"
# With other meanings than the methods of those names.
_OTHERS = {"norm": torch.linalg.vector_norm, "maximum": torch.clamp_min, "minimum": torch.clamp_max, "pow": torch.pow}
_OTHERS |= {"maximum_": torch.Tensor.clamp_min_, "minimum_": torch.Tensor.clamp_max_}


def _override(name: str) -> None:
    def for_each(trace: Trace, *args: Any, **kwargs: Any) -> Any:
        count = next(len(x) for x in args if isinstance(x, list | tuple))
        if name.startswith(("addcmul", "addcdiv")) and len(args) == 4:
            factors = args[3].tolist() if isinstance(args[3], torch.Tensor) else args[3]
            args, kwargs = args[:3], {"value": factors}
        results = []
        for position in range(count):
            first, *rest = (_at(x, position) for x in args)
            options = {key: _at(x, position) for key, x in kwargs.items()}
            results.append(
                _OTHERS[name](first, *rest, **options) if name in _OTHERS else getattr(first, name)(*rest, **options)
            )
        return args[0] if name.endswith("_") else tuple(results)

    overrides(getattr(torch, _PREFIX + name))(for_each)


def _at(argument: Any, position: int) -> Any:
    return argument[position] if isinstance(argument, list | tuple) else argument


for _name in (name.removeprefix(_PREFIX) for name in vars(torch) if name.startswith(_PREFIX)):
    if _name in _OTHERS or hasattr(torch.Tensor, _name):
        _override(_name)
