"""The graph's inputs and outputs, as every front end makes them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine import float64
from atenforge.converters.engine.checks import Check, Checks
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.variables import Variable
from atenforge.converters.errors import ExportError, UnsupportedModelError
from atenforge.ops import Builder, Sym, Tensor
from atenforge.ops.core.numbers import SCALAR_TYPES, scalar_dtype


@dataclasses.dataclass(frozen=True)
class Naming:
    """The user's names. Lists may be shorter than what they name."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    # For each tensor input in order, the names of its dynamic axes.
    axes: Sequence[dict[int, str]] = ()

    def __post_init__(self) -> None:
        for names in (self.inputs, self.outputs):
            if isinstance(names, str) or not all(isinstance(name, str) and name for name in names):
                raise ExportError(f"input_names and output_names are lists of non-empty strings, not {names!r}")
        names = [*self.inputs, *self.outputs]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ExportError(f"each input and output needs a name of its own; repeated: {', '.join(repeated)}")

    def input(self, position: int, default: str) -> str:
        if position < len(self.inputs):
            return self.inputs[position]
        while default in self.inputs or default in self.outputs:
            default += "_"
        return default

    def axis(self, tensor_position: int, axis: int) -> str | None:
        return self.axes[tensor_position].get(axis) if tensor_position < len(self.axes) else None


@dataclasses.dataclass(frozen=True)
class CarriedState:
    """The graph's last inputs. Its last outputs are their next values."""

    initial: Mapping[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    phases: int = 1  # How many calls it may take to meet each form that the state has in Python.


@dataclasses.dataclass(frozen=True)
class Converted:
    """What a front end gives."""

    g: Builder
    outputs: list[Tensor]
    checks: Sequence[Check]  # Those that every run makes.
    output_names: Sequence[str] = ()  # Better defaults than numbers, if there are any.
    fed: Sequence[bool] = ()  # Which of the flattened arguments are inputs, if that is more than the tensors.
    weight_inputs: int = 0  # How many of the last inputs are weights that hold no data.
    branches: Sequence[str] = ()  # The source lines of the model's own branches that have both sides in the graph.
    state: CarriedState = CarriedState()


def check_tied_dims(fed: Tensor, checks: Checks) -> None:
    """A runtime does not hold two dims of one name to one size, so the file must."""
    for axis, dim in enumerate(fed.shape):
        if isinstance(dim, Sym) and dim.sources() != [f"dim {axis} of {fed.name}"]:
            message = f"The program was captured with dim {axis} of {fed.name} tied to {' and '.join(dim.sources())}"
            checks.require(fed.g.sizes.read(fed, axis, fed.name or "", kind="input") == dim, message)


def finish(interpreter: Interpreter, results: Iterable[Any]) -> list[Tensor]:
    """The graph's outputs, from a model's flattened results. Raises for all the calls that failed on the way."""
    if problems := interpreter.problems:
        raise UnsupportedModelError(problems) from problems[0].cause
    outputs = [_as_tensor(interpreter.g, result) for result in results if result is not None]
    float64.check_outputs(interpreter.g.target, outputs)
    return interpreter.checks.attach(outputs)


def _as_tensor(g: Builder, result: Any) -> Tensor:
    if isinstance(result, Variable):
        return result.read()
    if not isinstance(result, SCALAR_TYPES):
        raise ExportError(f"the model returns a {type(result).__name__}, which can't be an ONNX output")
    # As torch.as_tensor has it.
    defaults = {torch.float64: torch.get_default_dtype(), torch.complex128: torch.get_default_dtype().to_complex()}
    return g.tensor(result, defaults.get(scalar_dtype(result)))
