"""What every front end offers: a model with its example inputs."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch

from atenforge.converters.engine.boundary import Converted, Naming
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends import structures
from atenforge.ops import Builder, Tensor
from atenforge.ops.core.targets import Target
from atenforge.ops.core.tensor import Origin

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Step:
    """One result of one call, in the graph and in PyTorch."""

    origin: Origin
    value: Tensor
    expected: torch.Tensor
    op: Any
    arguments: Any  # PyTorch's own, as (args, kwargs), from before the call.
    position: int | None  # Among the call's results, if it has several.

    @staticmethod
    def copied(arguments: Any) -> Any:
        """Later calls may write to them, though not to weights."""
        return structures.map_tensors(lambda x: x if isinstance(x, torch.nn.Parameter) else x.clone(), arguments)

    @staticmethod
    def initialized(op: Any, result: Any) -> Any:
        """Memory that PyTorch leaves as it finds it is zeros in a file. Left different, it would blame later calls."""
        return result.zero_() if is_uninitialized(op) else result


def is_uninitialized(op: Any) -> bool:
    return re.match(r"(aten|prims)\.(new_)?empty", str(op)) is not None


class Source(Protocol):
    """A model with its example inputs."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def input_names(self) -> list[str]:
        """The default name of each tensor input."""

    def reference(self) -> Callable[..., Any]:
        """The model as PyTorch runs it."""

    def convert(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Converted:
        """Builds the graph. `dynamic_shapes` is the user's; without it, the axes in `naming` are the dynamic ones."""

    def convert_with_state(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Converted:
        """As `convert`, with what the model carries from call to call as the last inputs and outputs."""
        return self.convert(target, naming, dynamic_shapes)

    def reference_calls(self, calls: Sequence[Arguments]) -> tuple[list[Any], Exception | None]:
        """PyTorch's results for one call after another, up to the first that raises, and its error.

        Only a source whose conversion has state is asked.
        """
        return [], ExportError("only a module or a function carries state")

    def steps(self, new_builder: Callable[[], Builder], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Step]:
        """Converts it again as the last time, beside PyTorch's run on these inputs. Empty if it can't be followed."""
        return []

    def sides_taken(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> set[tuple[str, bool]]:
        """The sides of the last conversion's `branches` that PyTorch takes on these inputs."""
        return set()


def tensor_inputs(source: Source) -> list[torch.Tensor]:
    return [leaf for leaf in structures.leaves((source.args, source.kwargs)) if isinstance(leaf, torch.Tensor)]


def copy_with_gaps(x: torch.Tensor) -> torch.Tensor:
    """`clone` would close the gaps between a slice's elements, and a few ops can tell."""
    if type(x) is not torch.Tensor or x.layout != torch.strided or x.is_contiguous() or 0 in x.stride():
        return x.clone()
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device).copy_(x)


def resized(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """`tensor` cut or repeated to `shape`, so that its values stay valid: token ids, masks, indices."""
    if list(tensor.shape) == list(shape):
        return tensor
    if not tensor.numel():
        return tensor.new_zeros(shape)
    for axis, size in enumerate(shape):
        tensor = tensor.index_select(axis, torch.arange(size, device=tensor.device) % tensor.shape[axis])
    return tensor.detach()


def varied(arguments: Arguments, step: int) -> Arguments:
    """Other values for each step but the first. Floats only shrink and integers stay, so that they remain valid."""
    factor = 1 - step * 3 % 7 / 8

    def scaled(x: torch.Tensor) -> torch.Tensor:
        is_scaled = x.is_floating_point() or x.is_complex()
        return (x.detach() * factor).requires_grad_(x.requires_grad) if is_scaled else x

    args, kwargs = structures.map_tensors(scaled, arguments) if step else arguments
    return args, kwargs


def with_tensors(source: Source, tensors: Sequence[torch.Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The example arguments, with other tensors in them."""
    remaining = iter(tensors)
    args, kwargs = structures.map_tensors(lambda _: next(remaining), (source.args, source.kwargs))
    return args, kwargs
