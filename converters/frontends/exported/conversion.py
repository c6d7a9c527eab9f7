"""The front end for torch.export programs."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from atenforge.converters.engine.boundary import Converted, Naming, check_tied_dims, finish
from atenforge.converters.engine.checks import Checks
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.stand_ins import carried_state, refuse_state
from atenforge.converters.engine.symbols import Symbols
from atenforge.converters.engine.torch_internals import FakeTensor, expression
from atenforge.converters.engine.variables import Variable, read
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.exported import guards
from atenforge.converters.frontends.exported.walker import Observer, Walker
from atenforge.ops import Builder, Dim, Tensor, UnsupportedError
from atenforge.ops.core import compounds

_STORED = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def convert(g: Builder, program: ExportedProgram, naming: Naming, observe: Observer | None = None) -> Converted:
    """Builds the program's graph in `g`."""
    converted, written = _convert(g, program, naming, (), observe)
    if written:
        probe = Builder(g.target)
        probed, stand_ins = _convert(probe, program, naming, unknown=written)
        refuse_state(carried_state(probe, probed.outputs, {value: name for name, value in stand_ins.items()}))
    return converted


def _convert(
    g: Builder, program: ExportedProgram, naming: Naming, unknown: Collection[str], observe: Observer | None = None
) -> tuple[Converted, dict[str, Tensor]]:
    """Also returns the stored tensors that the program writes. Those named in `unknown` are not constants."""
    interpreter, symbols = Interpreter(g), Symbols(g)
    stored = {**program.state_dict, **program.constants}
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    inputs: list[Any] = []
    state: dict[str, tuple[Variable, Tensor]] = {}
    tensors_seen = 0
    for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
        example = node.meta.get("val")
        try:
            if spec.kind in _STORED:
                name = spec.target or node.name
                value = symbols.stand_in(example) if name in unknown else _stored(g, name, stored[name])
                inputs.append(Variable(value, example))
                state[name] = (inputs[-1], value)
            elif spec.kind != InputKind.USER_INPUT:
                raise UnsupportedError(f"it is a {spec.kind.name.lower()}")
            elif isinstance(example, torch.Tensor):
                inputs.append(_tensor_input(symbols, interpreter.checks, naming, tensors_seen, node.name, example))
                tensors_seen += 1
            elif isinstance(example, torch.SymInt):
                inputs.append(g.size_from(g.input(naming.input(len(g.main.inputs), node.name), torch.int64, [])))
                symbols.bind(expression(example), inputs[-1])
            else:
                inputs.append(example)
        except UnsupportedError as error:
            raise ExportError(f"{spec.target or node.name} can't be exported: {error}") from None

    specs = program.graph_signature.input_specs
    given = [x for spec, x in zip(specs, inputs, strict=True) if spec.kind == InputKind.USER_INPUT]
    guards.enforce(program, given, symbols, interpreter.checks)
    results = list(
        zip(
            program.graph_signature.output_specs,
            Walker(interpreter, symbols, observe).run(program.graph, inputs),
            strict=True,
        )
    )
    outputs = finish(interpreter, [result for spec, result in results if spec.kind == OutputKind.USER_OUTPUT])
    for spec, result in results:
        if spec.kind != OutputKind.USER_OUTPUT and spec.target in state:
            state[spec.target][0].write(read(result))
    written = {name: initial for name, (variable, initial) in state.items() if variable.read() is not initial}
    return Converted(g, outputs, interpreter.checks.unconditional), written


def _stored(g: Builder, name: str, value: torch.Tensor) -> Tensor:
    if value.is_meta or isinstance(value, FakeTensor):
        raise UnsupportedError("it holds no data; load the model's weights first")
    return compounds.stored(g, value, name)


def _tensor_input(
    symbols: Symbols, checks: Checks, naming: Naming, position: int, default_name: str, example: torch.Tensor
) -> Variable:
    _require_dense(example)
    g = symbols.g
    name = naming.input(len(g.main.inputs), default_name)
    fresh: dict[Any, str] = {}
    shape: list[Dim | str] = []
    for axis, size in enumerate(example.shape):
        known = symbols.size(size)
        if known is None:
            shape.append(fresh.setdefault(expression(size), naming.axis(position, axis) or f"{name}_dim{axis}"))
        else:
            shape.append(known)
    value = g.input(name, example.dtype, shape)
    for formula, dim_name in fresh.items():
        symbols.bind_input(formula, g.sizes.named[dim_name], checks)
    check_tied_dims(g.main.inputs[-1], checks)
    return Variable(value, example)


def _require_dense(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided:
        raise UnsupportedError(f"ONNX has no tensors of layout {tensor.layout}")
