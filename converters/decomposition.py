"""Converts one call by tracing PyTorch's own definition of it in terms of other ops."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import torch

from atenforge.converters import schemas
from atenforge.converters.errors import first_line
from atenforge.converters.fx_graph import Walker
from atenforge.converters.interpreter import map_nested, read
from atenforge.converters.recorder import Recorder
from atenforge.converters.symbols import Symbols
from atenforge.converters.torch_internals import FakeTensorMode, OpOverload, ShapeEnv, expression, fresh_size
from atenforge.converters.variables import Variable
from atenforge.ops import Number, Sym, Tensor, UnsupportedError
from atenforge.ops.core.errors import NeedsFixedSizeError

if TYPE_CHECKING:
    from atenforge.converters.interpreter import Interpreter


def trace_through(
    interpreter: Interpreter, definition: Callable[..., Any] | None, op: OpOverload, values: Mapping[str, Any]
) -> Any:
    """Runtime sizes are traced as symbols that have no example value, so the trace holds for every size or fails."""
    if definition is None:
        raise UnsupportedError("this version of torch has no decomposition of it")
    shape_env, symbols = ShapeEnv(), Symbols(interpreter.g)
    sizes: dict[Sym, torch.SymInt] = {}
    inputs: list[tuple[str, Tensor, torch.Tensor]] = []

    def fake(name: str, x: Any) -> Any:
        if isinstance(x, Number):
            raise NeedsFixedSizeError(x.sources())
        if isinstance(x, Sym) and x not in sizes:
            sizes[x] = fresh_size(shape_env, x.low)
            symbols.bind(expression(sizes[x]), x)
        if isinstance(x, Tensor):
            inputs.append((name, x, torch.empty([fake(name, size) for size in x.shape], dtype=x.dtype, device="cpu")))
            return inputs[-1][2]
        return sizes[x] if isinstance(x, Sym) else x

    recorder, results = Recorder(), []
    with FakeTensorMode(shape_env=shape_env, allow_non_fake_inputs=True), shape_env.ignore_fresh_unbacked_symbols():
        fakes = {name: map_nested(functools.partial(fake, name), value) for name, value in values.items()}
        args, kwargs = schemas.split(op, fakes)
        names = {str(expression(size)): sym for sym, size in sizes.items()}

        def run(*_: torch.Tensor) -> Any:
            results.append(definition(*args, **kwargs))
            return results[0]

        try:
            recorder.record(run, [example for _, _, example in inputs])
        except Exception as error:
            raise _refusal(error, names) from error
    variables = [Variable(x, example) for _, x, example in inputs]
    leaves = read(Walker(interpreter, symbols, nested=True).run(recorder.graph, variables))
    for (name, before, _), variable in zip(inputs, variables, strict=True):
        if variable.read() is not before:
            interpreter.g.mutate(name, variable.read())
    return leaves if isinstance(results[0], list | tuple) else leaves[0]


def _refusal(error: Exception, sizes: Mapping[str, Sym]) -> UnsupportedError:
    reason = first_line(error)
    mentioned = [sizes[name] for name in re.findall(r"\bu\d+\b", reason) if name in sizes]
    if mentioned or (sizes and re.search(r"[Ss]ymbolic|SymInt", reason)):
        return NeedsFixedSizeError([*dict.fromkeys(s for size in mentioned or sizes.values() for s in size.sources())])
    return UnsupportedError(f"no lowering, and PyTorch's own definition can't be traced: {reason}")
