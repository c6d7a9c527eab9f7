"""Tensors that ONNX has no type for, such as quantized and sparse ones. Each is held as several ordinary values.

A family defines the class, and gives it lowerings of its own for the ops that it shares with ordinary tensors. Any
other lowering may pass such a value on, or read its shape, but is refused as soon as it builds a node from it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import torch

from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.registry import Function, overload_name
from atenforge.ops.core.tensor import Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

# By the overload's name, and then by the class of an argument.
_LOWERINGS: dict[str, dict[type, Callable[..., Any]]] = {}


class Compound(Tensor):
    kind: ClassVar[str]  # "sparse"
    to_ordinary: ClassVar[str]  # The method that gives an ordinary tensor in PyTorch.
    layout: torch.layout = torch.strided

    @classmethod
    def lowers(cls, *ops: Any) -> Callable[[Function], Function]:
        """As `atenforge.ops.lowers`, for the calls that have an argument of this class."""

        def register(function: Function) -> Function:
            for name in map(overload_name, ops):
                _LOWERINGS.setdefault(name, {})[cls] = function
            return function

        return register

    @classmethod
    def load(cls, g: Builder, tensor: torch.Tensor, name: str | None) -> Tensor | None:
        """A stored tensor as a constant, or None if it is not of this kind."""
        raise NotImplementedError

    @property
    def parts(self) -> NoReturn:
        """The builder asks every input of a node for these."""
        raise UnsupportedError(f"it is not supported on a {self.kind} tensor: call .{self.to_ordinary}() first")

    @parts.setter
    def parts(self, _: Any) -> None:
        pass


def compound_lowering(overload: str, arguments: Iterable[Any]) -> Callable[..., Any] | None:
    if by_class := _LOWERINGS.get(overload):
        for argument in arguments:
            for x in argument if type(argument) is list else (argument,):
                if type(x) in by_class:
                    return by_class[type(x)]
    return None


def compound_lowerings(overload: str) -> list[Callable[..., Any]]:
    return list(_LOWERINGS[overload].values())


def layout_of(x: Tensor) -> torch.layout:
    return x.layout if isinstance(x, Compound) else torch.strided


def is_compound(tensor: torch.Tensor) -> bool:
    return tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested


def stored(g: Builder, tensor: torch.Tensor, name: str | None = None) -> Tensor:
    """`g.constant`, for a tensor of any kind."""
    if not is_compound(tensor):
        return g.constant(tensor, name)
    if tensor.is_nested:
        raise UnsupportedError("ONNX has no nested tensors: keep them inside the model, and return their padded form")
    for kind in Compound.__subclasses__():
        if (loaded := kind.load(g, tensor.detach().cpu(), name)) is not None:
            return loaded
    raise UnsupportedError(f"tensors of layout {tensor.layout} are not supported")
