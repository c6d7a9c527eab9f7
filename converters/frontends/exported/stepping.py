"""Follows a program call by call, in PyTorch and in the graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from atenforge.converters.engine.boundary import Naming
from atenforge.converters.engine.torch_internals import OpOverload
from atenforge.converters.frontends.exported import conversion
from atenforge.converters.frontends.exported.origins import origin_of
from atenforge.converters.frontends.source import Step
from atenforge.ops import Builder, Tensor


class _Eager(fx.Interpreter):
    """Keeps each call's arguments and result as they were before any later write."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__(program.graph_module)
        self.results: dict[fx.Node, torch.Tensor] = {}
        self.arguments: dict[fx.Node, Any] = {}

    def run_node(self, node: fx.Node) -> Any:
        if isinstance(node.target, OpOverload):
            self.arguments[node] = Step.copied(self.fetch_args_kwargs_from_env(node))
        result = Step.initialized(node.target, super().run_node(node))
        if node.op == "call_function" and isinstance(result, torch.Tensor):
            self.results[node] = result.clone()
        return result


def steps(g: Builder, program: ExportedProgram, leaves: Sequence[Any]) -> list[Step]:
    """`leaves` are the flattened arguments."""
    values: dict[fx.Node, Tensor] = {}
    conversion.convert(g, program, Naming(), observe=values.__setitem__)
    eager, given, stored = _Eager(program), iter(leaves), {**program.state_dict, **program.constants}
    specs = program.graph_signature.input_specs
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        eager.run(
            *Step.copied([next(given) if s.kind == InputKind.USER_INPUT else stored[s.target or ""] for s in specs])
        )

    def step(node: fx.Node) -> Step:
        is_one_of_several = not isinstance(node.target, OpOverload) and bool(node.all_input_nodes)
        call = node.all_input_nodes[0] if is_one_of_several else node
        position: Any = node.args[1] if is_one_of_several else None
        return Step(
            origin_of(call), values[node], eager.results[node], call.target, eager.arguments.get(call), position
        )

    return [step(node) for node in eager.results if node in values]
