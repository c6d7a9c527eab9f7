"""Makes one graph of the phases, with the state among its inputs and outputs.

If there are several, one more input holds the number of the phase, and an If picks its graph. Each is traced once more
for that, into its side of the If and with its own example values.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import torch

from atenforge.converters.engine.boundary import CarriedState, Converted
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.frontends.eager.capture import Run
from atenforge.converters.frontends.eager.state import pruning
from atenforge.converters.frontends.eager.state.outlines import Key, Place
from atenforge.converters.frontends.eager.state.phases import PREFIX, Call, Phase, Search, UncarriedError, unique_name
from atenforge.ops import Builder, Dim, Tensor
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.size_names import size_name
from atenforge.ops.core.targets import Target


class _SharedInputs(Builder):
    """Several traces declare the same inputs."""

    def __init__(self, target: Target, arguments: Sequence[Tensor]) -> None:
        """The arguments, of another graph, are declared first, so that their sizes mean something outside the If."""
        super().__init__(target)
        self.declared: dict[str, Tensor] = {}
        for x in arguments:
            self.input(x.name or "", x.dtype, [n if isinstance(n, int) else size_name(n) or "" for n in x.shape])

    def input(self, name: str, dtype: torch.dtype, shape: Sequence[Dim | str]) -> Tensor:
        if dtype.is_complex:
            return self.unpack(self.input(name, dtype.to_real(), [*shape, 2]))
        if name in self.declared:
            self.main.inputs.append(self.declared[name])
        else:
            self.declared[name] = super().input(name, dtype, shape)
        return self.declared[name]


class Assembler:
    def __init__(self, search: Search, needed: Sequence[Key], chosen: dict[Phase, Phase]) -> None:
        self.search, self.needed, self.chosen = search, needed, chosen
        self.phases = list(dict.fromkeys(chosen.values()))
        self.runs: list[Run] = []

    def converted(self) -> Converted:
        first = self.phases[0]
        assert first.call
        converted, initial = first.call.run.converted, self._initial_state()
        if len(self.phases) == 1:
            g, outputs = converted.g, self._outputs(first, first.call)
        else:
            g = _SharedInputs(converted.g.target, converted.g.main.inputs[: sum(converted.fed)])
            name = unique_name(PREFIX + "phase", {wire.name for wire in self.search.wires.values()})
            for key in self.needed:
                self.search.wires[key].declare(g)
            outputs = self._among(g, g.input(name, torch.int64, []), 0, len(self.phases))
            g.input(name, torch.int64, [])
            initial[name] = torch.tensor(0)
            converted = dataclasses.replace(converted, checks=())
        count = sum(converted.fed)
        state = {x.name: x for x in g.main.inputs[count:]}
        g.main.inputs[count:] = [state[name] for name in initial]
        initial = self._renamed(g.main.inputs[count:], initial)
        results = len(outputs) - len(initial)
        numbered = ["output"] if results == 1 else [f"output_{i}" for i in range(results)]
        names = [*(converted.output_names or numbered), *(f"new_{name}" for name in initial)]
        branches = list(dict.fromkeys(line for run in self.runs for line in run.converted.branches))
        return dataclasses.replace(
            converted,
            g=g,
            outputs=outputs,
            output_names=names,
            branches=branches,
            state=CarriedState(initial, len(self.search.phases)),
        )

    def _initial_state(self) -> dict[str, torch.Tensor]:
        first, initial = self.phases[0], dict[str, torch.Tensor]()
        for key in self.needed:
            wire, sample = self.search.wires[key], first.start.samples.get(key)
            fits = sample is not None and wire.fits(sample)
            initial |= dict(zip((x[0] for x in wire.inputs()), wire.initial(sample if fits else None), strict=True))
        return initial

    def _renamed(self, inputs: Sequence[Tensor], initial: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """A wire may have had to leave its name to one that has since been pruned."""
        wanted = {self.search.wires[key].name: PREFIX + key.place.name for key in self.needed}
        for x in inputs:
            if (name := wanted.get(x.name or "")) and all(other.name != name for other in inputs):
                x.name = name
        return {x.name or "": value for x, value in zip(inputs, initial.values(), strict=True)}

    def _outputs(self, phase: Phase, call: Call) -> list[Tensor]:
        self.runs.append(call.run)
        results = call.run.converted.outputs
        state = [x for key in self.needed for x in pruning.handed_on(self.search, phase, call, key) or call.fed[key]]
        if len(self.phases) > 1:
            state.append(call.run.trace.g.tensor(self.phases.index(self.chosen[phase.next or phase])))
        return [*results, *state] if results else call.run.trace.checks.attach(state)

    def _among(self, g: Builder, number: Tensor, low: int, high: int) -> list[Tensor]:
        if high - low > 1:
            middle = (low + high) // 2
            return g.cond(
                number < middle,
                lambda: self._among(g, number, low, middle),
                lambda: self._among(g, number, middle, high),
            )
        side = g.graph

        def emptied() -> Interpreter:
            g.graph, g.main.inputs = side, []
            side.nodes.clear()
            side.memo.clear()
            return Interpreter(g)

        call = self.search.trace(self.phases[low], emptied)
        _require_same_results(self.runs[0] if self.runs else call.run, call.run, self.search)
        return self._outputs(self.phases[low], call)


def _require_same_results(first: Run, later: Run, search: Search) -> None:
    texts = [
        ", ".join(f"{dtype_name(x.dtype)} of rank {x.rank}" for x in run.converted.outputs) or "nothing"
        for run in (first, later)
    ]
    if texts[0] != texts[1]:
        reason = f"the first call returns {texts[0]} and a later one {texts[1]}, but a file's outputs have one type"
        raise UncarriedError([Place(i, (), slot.name) for i, slot in enumerate(search.slots.values())], reason)
