"""Leaves out the wires that nothing needs, and makes one of the phases that have the same graph.

A scratch attribute that starts as None gives a wire and a second phase, and here loses both.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.eager.state.outlines import Key
from atenforge.converters.frontends.eager.state.phases import Call, Phase, Search
from atenforge.converters.frontends.eager.state.wires import contents
from atenforge.ops import Tensor
from atenforge.ops.core.tensor import Graph


def handed_on(search: Search, phase: Phase, call: Call, key: Key) -> list[Tensor]:
    """A wire's outputs in one phase. None at all if the next phase does not take it."""
    assert phase.next
    return search.wires[key].outputs(call.run.trace, call.end.samples[key]) if key in phase.next.wired else []


def needed_wires(search: Search) -> list[Key]:
    """Those that a result depends on, now or in a later call, and what the model updates from its own old value."""
    needed: set[Key] = set()
    sources: dict[Key, set[Key]] = {key: set() for key in search.wires}
    for phase in search.phases:
        call = phase.call
        assert call
        inputs = {_input_behind(x): key for key, fed in call.fed.items() for x in fed}
        known: dict[Tensor, frozenset[Key]] = {x: frozenset([key]) for x, key in inputs.items()}
        needed |= _reached(_results(call), known)
        for key in search.wires:
            outputs = handed_on(search, phase, call, key)
            sources[key] |= (reached := _reached(outputs, known))
            is_updated = key in reached and outputs[0] is not call.fed[key][0]
            if is_updated and key in search.phases[0].wired and not key.is_list:
                needed.add(key)
    while more := set[Key]().union(*map(sources.__getitem__, needed)) - needed:
        needed |= more
    return [key for key in search.wires if key in needed]


def representatives(search: Search, needed: Sequence[Key]) -> dict[Phase, Phase]:
    """For each phase, the first that no sequence of calls can tell from it. This is Moore's algorithm."""
    phases = search.phases
    if len(phases) == 1:
        return {phases[0]: phases[0]}
    chosen = _first_alike({phase: _listing(search, phase, needed) for phase in phases})
    while (finer := _first_alike({x: (chosen[x], chosen[x.next or x]) for x in phases})) != chosen:
        chosen = finer
    return chosen


def _first_alike(marks: dict[Phase, Hashable]) -> dict[Phase, Phase]:
    first: dict[Hashable, Phase] = {}
    return {phase: first.setdefault(mark, phase) for phase, mark in marks.items()}


def _results(call: Call) -> list[Tensor]:
    """With the checks, which a model without results has nowhere else."""
    trace = call.run.trace
    return [*call.run.converted.outputs, trace.g.tensor(trace.checks.passed[0])]


def _input_behind(x: Tensor) -> Tensor:
    return x if x.packed is None else x.packed


def _operands(x: Tensor) -> Sequence[Tensor]:
    if x.parts:
        return x.parts
    if x.node is None:
        return ()
    return [*(y for y in x.node.inputs if y is not None), *(y for body in x.node.bodies() for y in body.outputs)]


def _reached(outputs: Sequence[Tensor], known: dict[Tensor, frozenset[Key]]) -> frozenset[Key]:
    """The wires that these depend on. It adds each value that it passes to `known`."""
    pending = list(outputs)
    while pending:
        x = pending[-1]
        if x in known:
            pending.pop()
        elif missing := [y for y in _operands(x) if y not in known]:
            pending += missing
        else:
            known[x] = frozenset[Key]().union(*map(known.__getitem__, _operands(x)))
    return frozenset[Key]().union(*map(known.__getitem__, outputs))


def _listing(search: Search, phase: Phase, needed: Sequence[Key]) -> Hashable:
    """What a phase computes, with its values numbered in the order in which they are reached from its outputs."""
    call = phase.call
    assert call
    # A table that one phase computes from constants is itself a constant in the next.
    tables = {
        sample.value.read(): sample.constant
        for sample in call.end.samples.values()
        if isinstance(sample.value, Variable) and sample.constant is not None
    }
    order: list[Tensor] = []
    numbers: dict[Any, int] = {}

    def number(x: Any) -> int | None:
        if x is not None and x not in numbers:
            numbers[x] = len(numbers)
            order.extend([x] if isinstance(x, Tensor) else [])
        return numbers.get(x)

    def attribute(value: Any) -> Hashable:
        is_body = isinstance(value, Graph)
        return (*map(number, value.inputs), None, *map(number, value.outputs)) if is_body else repr(value)

    def line(x: Tensor) -> Hashable:
        if x in tables:
            return tables[x]
        if x.constant is not None:
            return (x.name, x.constant.data_ptr()) if x.name else contents(x.constant)
        if x.node is None:
            return x.name, *map(number, x.parts or ())
        attributes = tuple((name, attribute(value)) for name, value in x.node.attributes.items())
        position = next(i for i, y in enumerate(x.node.outputs) if y is x)
        return x.node.op, number(x.node), position, attributes, *map(number, x.node.inputs)

    groups = [_results(call), *(handed_on(search, phase, call, key) for key in needed)]
    outputs = tuple(tuple(map(number, group)) for group in groups)
    return outputs, tuple(line(x) for x in order)  # `order` grows meanwhile.
