"""The tensors that a model has from before its call, or from outside torch: weights, buffers and constants.

The model's own are never written to. A write goes to a copy, which the rest of the run sees in its place.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import torch

from atenforge.converters.engine.control.values import Abandoned
from atenforge.converters.engine.stand_ins import stand_in
from atenforge.converters.engine.torch_internals import FakeTensor
from atenforge.converters.engine.variables import Cell, Variable
from atenforge.converters.frontends.eager.plan import Restart
from atenforge.converters.frontends.eager.values.tensors import Traced, is_fixed
from atenforge.ops import Tensor, UnsupportedError
from atenforge.ops.core.compounds import is_compound, stored
from atenforge.ops.core.tensor import Origin

if TYPE_CHECKING:
    from atenforge.converters.frontends.eager.trace import Trace


@dataclasses.dataclass(eq=False)
class Entry:
    name: str
    tensor: torch.Tensor
    variable: Variable
    initial: Tensor
    is_rescaled: bool = False  # By a lookup with `max_norm`, which the graph makes in a copy.
    written_at: Origin | None = None


class Stored:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.entries: dict[int, Entry] = {}  # By the tensors' ids.
        self.unknown: set[int] = set()  # Those that get stand-ins, to show what depends on them.
        self.weight_inputs: list[str] = []
        self._by_cell: dict[Cell, Entry] = {}
        self._kept: list[torch.Tensor] = []  # So that the ids stay theirs.

    def variable(self, tensor: torch.Tensor) -> Variable:
        return (self.entries.get(id(tensor)) or self._load(tensor)).variable

    def constant(self, value: torch.Tensor) -> Variable:
        """A new tensor that holds the same in every run."""
        variable = Variable(stored(self._trace.g, value.clone()), value)
        variable.cell.actual, variable.cell.fixed_value = value, variable.cell.value
        return variable

    def before_write(self, variable: Variable, origin: Origin) -> None:
        root = variable.cell.ancestry()[0]
        entry = self._by_cell.get(root)
        if entry is None:
            return
        entry.written_at = entry.written_at or origin
        if root.actual is entry.tensor:
            if root.is_viewed:  # Its views are of the model's own memory.
                self._trace.plan.copies_stored = True
                raise Restart
            root.actual = root.example = entry.tensor.detach().clone()

    def note_rescaled(self, tensor: torch.Tensor, origin: Origin) -> None:
        entry = self.entries[id(tensor)]
        entry.is_rescaled, entry.written_at = True, origin

    def written(self) -> list[Entry]:
        """Those that the next call would find changed."""
        memory = self._trace.memory
        return [
            x for x in self.entries.values() if x.variable.cell.value is not x.initial or memory.is_stale(x.variable)
        ]

    def at_risk(self) -> list[torch.Tensor]:
        """Those that a call in eager may write to."""
        return [entry.tensor for entry in self.entries.values() if entry.written_at and not _lacks_data(entry.tensor)]

    def report_shared_writes(self) -> None:
        """The graph has a value for each tensor, so it can't pass a write from one to another in the same memory."""
        for entry in self.written():
            others = [x for x in self.entries.values() if x is not entry and _share_memory(x.tensor, entry.tensor)]
            if others:
                reason = (
                    f"it writes to {entry.name or 'a tensor'}, which shares memory with {others[0].name or 'another'}"
                )
                self._trace.report(entry.written_at or Origin("a write"), UnsupportedError(reason))

    def _load(self, tensor: torch.Tensor) -> Entry:
        trace = self._trace
        name = trace.snapshot.paths.get(id(tensor), "")
        try:
            actual = self._left_by_an_earlier_run(tensor) if isinstance(tensor, Traced) else tensor
            initial = self._initial_value(actual, name, is_unknown=id(tensor) in self.unknown)
        except UnsupportedError as error:
            trace.report(trace.stack.origin(name or "a stored tensor"), error)
            raise Abandoned from None
        variable = Variable(initial, actual)
        cell = variable.cell
        cell.born = -1  # It was there before any branch began.
        if not _lacks_data(actual):
            cell.actual = cell.example = actual.detach().clone() if trace.plan.copies_stored else actual
            is_open = id(tensor) in self.unknown or name in trace.g.target.replaceable_weights
            cell.fixed_value = None if is_open else initial
        entry = self.entries[id(tensor)] = self._by_cell[cell] = Entry(name, actual, variable, initial)
        self._kept.append(tensor)
        return entry

    def _initial_value(self, tensor: torch.Tensor, name: str, *, is_unknown: bool) -> Tensor:
        g = self._trace.g
        if _lacks_data(tensor):
            name = name or f"weight_{len(self.weight_inputs)}"
            while any(name == x.name for x in g.main.inputs):
                name += "_"
            self.weight_inputs.append(name)
            return g.input(name, tensor.dtype, tensor.shape)
        return stand_in(g, tensor.dtype, tensor.shape) if is_unknown else stored(g, tensor, name or None)

    def _left_by_an_earlier_run(self, tensor: Traced) -> torch.Tensor:
        if tensor.variable.cell.actual is None or (
            tensor.owner.plan is self._trace.plan and not is_fixed(tensor.variable)
        ):
            raise UnsupportedError("it reads a tensor that an earlier call left behind, and ONNX keeps no state")
        return tensor.variable.cell.actual


def _lacks_data(tensor: torch.Tensor) -> bool:
    return tensor.is_meta or isinstance(tensor, FakeTensor)


def _share_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    if _lacks_data(a) or _lacks_data(b) or not a.numel():
        return False
    if is_compound(a) or is_compound(b):
        return False
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
