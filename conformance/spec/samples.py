"""One call's arguments, and the means to write samples of our own."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops.core.dtypes import describe


@dataclasses.dataclass(frozen=True)
class Sample:
    """As an OpInfo has it: the op is called as `op(input, *args, **kwargs)`."""

    input: Any
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def tensors(self) -> list[torch.Tensor]:
        found: list[torch.Tensor] = []
        self.map_tensors(found.append)
        return found

    def map_tensors(self, function: Callable[[torch.Tensor], Any]) -> Sample:
        def visit(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(visit, value))
            return function(value) if isinstance(value, torch.Tensor) else value

        return Sample(visit(self.input), visit(self.args), {name: visit(value) for name, value in self.kwargs.items()})

    def with_tensors(self, tensors: Sequence[torch.Tensor]) -> Sample:
        remaining = iter(tensors)
        return self.map_tensors(lambda _: next(remaining))

    def on(self, device: str) -> Sample:
        """With its tensors on `device`, where it also asks for any new ones."""
        moved = self.map_tensors(lambda x: x.to(device))
        return dataclasses.replace(moved, kwargs=moved.kwargs | ({"device": device} if "device" in self.kwargs else {}))

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        """An argument however it was passed. `position` counts within `args`."""
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def __str__(self) -> str:
        keywords = (f"{name}={_describe(value)}" for name, value in self.kwargs.items())
        return f"({', '.join([*map(_describe, (self.input, *self.args)), *keywords])})"


def _describe(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    return describe(value) if isinstance(value, torch.Tensor) else repr(value)


def sample(input: Any, /, *args: Any, **kwargs: Any) -> Sample:
    return Sample(input, args, kwargs)


@dataclasses.dataclass(frozen=True)
class Make:
    """Handed to a sample function: `make(2, 3)` is a seeded random tensor in the dtype under test."""

    dtype: torch.dtype

    def __call__(
        self, *shape: int, low: float | None = None, high: float | None = None, dtype: torch.dtype | None = None
    ) -> torch.Tensor:
        return torch.testing.make_tensor(shape, dtype=dtype or self.dtype, device="cpu", low=low, high=high)

    def index(self, *shape: int, high: int, low: int = 0) -> torch.Tensor:
        return torch.randint(low, high, shape)
