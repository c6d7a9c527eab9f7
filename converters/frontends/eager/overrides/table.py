"""An override takes the trace and the function's own arguments. It returns NotImplemented to leave a call to torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from atenforge.converters.frontends.eager.overrides.failures import call_override
from atenforge.converters.frontends.eager.values.tensors import Traced

Override = TypeVar("Override", bound=Callable[..., Any])

TABLE: dict[Any, Callable[..., Any]] = {}
# In place of those, for a call with a tensor of a subclass that has its own `__torch_dispatch__`.
ON_SUBCLASSES: dict[Any, Callable[..., Any]] = {}


def overrides(*functions: Any) -> Callable[[Override], Override]:
    def register(override: Override) -> Override:
        TABLE.update(dict.fromkeys(functions, override))
        return override

    return register


def method(*names: str, in_transforms: bool = False) -> Callable[[Override], Override]:
    """Overrides methods of every tensor. `Traced` gets them as its own too, because a function mode is off inside the
    functions of `torch.nn.functional`."""

    def register(override: Override) -> Override:
        for name in names:
            TABLE[getattr(torch.Tensor, name)] = override
            setattr(Traced, name, _as_method(name, override, in_transforms))
        return override

    return register


def attribute(name: str, getter: Callable[..., Any], setter: Callable[..., Any] | None = None) -> None:
    def get(x: Traced) -> Any:
        return getter(x.owner, x) if x.owner.is_open else getattr(x.left_behind(), name)

    setattr(Traced, name, property(get, setter and (lambda x, value: setter(x.owner, x, value))))
    if setter:
        descriptor = getattr(torch.Tensor, name)
        TABLE[descriptor.__get__], TABLE[descriptor.__set__] = getter, setter


def _as_method(name: str, override: Callable[..., Any], in_transforms: bool) -> Callable[..., Any]:
    original = getattr(torch.Tensor, name)

    def traced_method(x: Traced, *args: Any, **kwargs: Any) -> Any:
        if not x.owner.is_open:
            return getattr(x.left_behind(), name)(*args, **kwargs)
        applies = in_transforms or not x.owner.is_transformed
        result = call_override(x.owner, override, original, (x, *args), kwargs) if applies else NotImplemented
        return original(x, *args, **kwargs) if result is NotImplemented else result

    return traced_method
