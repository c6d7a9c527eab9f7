"""The tensor that a traced model computes with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from atenforge.converters.engine.torch_internals import OpOverload, pytree
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.eager import internals
from atenforge.ops.core.dtypes import dtype_name

if TYPE_CHECKING:
    from atenforge.converters.frontends.eager.trace import Trace


class Traced(torch.Tensor):
    """Stands for a variable of the engine. The `overrides` package adds the methods that torch would run in C++."""

    owner: Trace  # `trace` is a method of every tensor.
    variable: Variable

    __torch_function__ = internals.NO_TORCH_FUNCTION

    @staticmethod
    def of(trace: Trace, variable: Variable, device: torch.device) -> Traced:
        value = variable.cell.value
        tensor = internals.make_wrapper(Traced, value.rank, value.dtype, device)
        tensor.owner, tensor.variable = trace, variable
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """Reached only outside the capture's own mode."""
        if any(kind is not Traced for kind in types):
            return NotImplemented
        args, kwargs = pytree.tree_map_only(Traced, Traced.left_behind, (args, kwargs or {}))
        return op(*args, **kwargs)

    def left_behind(self) -> torch.Tensor:
        """What it was for the example inputs, for one that a hook or a cache has kept after the capture."""
        actual = self.variable.cell.actual
        if self.owner.is_open:
            raise RuntimeError("a tensor of a model that is being exported is used on another thread")
        if actual is None:
            raise RuntimeError("this tensor was made during an export, on a path that had no values")
        return actual

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        value = self.variable.cell.value
        if not self.owner.is_open and self.variable.cell.actual is not None:
            return repr(self.variable.cell.actual)
        return f"tensor(<traced>, size={list(value.shape)}, dtype={dtype_name(value.dtype)})"


def actual_of(variable: Variable) -> torch.Tensor | None:
    """What a variable holds for the example inputs, unless its memory was written on a path without values."""
    cell = variable.cell
    if cell.parent is not None and any(other.actual is None for other in cell.ancestry()):
        return None
    return cell.actual


def is_fixed(variable: Variable) -> bool:
    """Whether it holds the same in every run."""
    root, *views = variable.cell.ancestry()
    return root.value is root.fixed_value and all(view.fixed_value is not None for view in views)


def is_recorded(*values: Any) -> bool:
    """Whether autograd notes what is done with any of these."""
    tensors = (x for x in pytree.tree_leaves(values) if isinstance(x, torch.Tensor))
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
