"""Converts one call by tracing PyTorch's own definition of it in terms of other ops."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx

from atenforge.converters.engine import schemas
from atenforge.converters.engine.recorder import Recorder
from atenforge.converters.engine.replay import Caller, Replay
from atenforge.converters.engine.symbols import Symbols
from atenforge.converters.engine.torch_internals import FakeTensorMode, OpOverload, ShapeEnv, expression, fresh_size
from atenforge.converters.engine.variables import Variable, map_nested, read
from atenforge.converters.errors import first_line
from atenforge.ops import Mutating, Number, Sym, Tensor, UnsupportedError
from atenforge.ops.core.errors import NeedsFixedSizeError


class _Definition(Replay):
    def call(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            return super().call(node, args, kwargs)
        except UnsupportedError as error:
            if str(error) == "no lowering":
                raise UnsupportedError(f"it runs {node.target}, which has no lowering") from error
            raise


def trace_through(
    caller: Caller, definition: Callable[..., Any] | None, op: OpOverload, values: Mapping[str, Any]
) -> Mutating:
    """Runtime sizes are traced as symbols that have no example value, so the trace holds for every size or fails."""
    if definition is None:
        raise UnsupportedError("this version of torch has no decomposition of it")
    shape_env, symbols = ShapeEnv(), Symbols(caller.g)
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
    leaves = read(_Definition(caller, symbols).run(recorder.graph, variables))
    after = zip(inputs, read(variables), strict=True)
    writes = {name: value for (name, before, _), value in after if value is not before}
    return Mutating(leaves if isinstance(results[0], list | tuple) else leaves[0], writes)


def _refusal(error: Exception, sizes: Mapping[str, Sym]) -> UnsupportedError:
    reason = first_line(error)
    mentioned = [sizes[name] for name in re.findall(r"\bu\d+\b", reason) if name in sizes]
    if mentioned or (sizes and re.search(r"[Ss]ymbolic|SymInt", reason)):
        return NeedsFixedSizeError([*dict.fromkeys(s for size in mentioned or sizes.values() for s in size.sources())])
    return UnsupportedError(f"no lowering, and PyTorch's own definition can't be traced: {reason}")
