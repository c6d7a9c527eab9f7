"""`torch.cond`, `while_loop`, `scan`, `map` and their like, as the branches and loops that they stand for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.frontends.eager.overrides import pieces
from atenforge.converters.frontends.eager.runtime import branches, loops
from atenforge.converters.frontends.eager.runtime.reach import Unwatched
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList

Function = Callable[..., Any]


def _cond(trace: Trace, condition: Any, then: Function, otherwise: Function, operands: Sequence[Any]) -> Any:
    return branches.choose(condition, lambda: then(*operands), lambda: otherwise(*operands))


def _switch(trace: Trace, index: Any, sides: Sequence[Function], operands: Sequence[Any]) -> Any:
    index = torch.sym_min(torch.sym_max(trace.number(index), 0), len(sides) - 1)
    return branches.select(index, sides, lambda side: side(*operands))


def _while_loop(trace: Trace, test: Function, body: Function, carried: Sequence[Any], captured: Sequence[Any]) -> Any:
    state = tuple(carried)

    def going_on() -> Any:
        return branches.truth(test(*pytree.tree_leaves(state), *captured))

    def step(index: Any) -> Any:
        nonlocal state
        state = tuple(body(*pytree.tree_leaves(state), *captured))
        return going_on()

    loops.repeat(trace, step, None, going_on())
    return state


def _scan_rows(trace: Trace, step: Function, state: Any, sequences: Sequence[torch.Tensor]) -> tuple[Any, Any]:
    """`step(state, rows)` gives the next state and a result. Gives the last state and the results, stacked."""
    columns, structure = Unwatched(), Unwatched()

    def one_row(index: Any) -> bool:
        nonlocal state
        state, result = step(state, [x[index] for x in sequences])
        leaves, structure[None] = pytree.tree_flatten(result)
        for position, leaf in enumerate(leaves):
            if leaf is not None:
                # The lists are made when the first trial shows how many it takes, but belong before the loop.
                trace.memory.adopt(columns.setdefault(position, TracedList.of(trace, [])))
                columns[position].append(leaf)
        return True

    loops.repeat(trace, one_row, sequences[0].shape[0], True)
    stacked = {position: pieces.join(trace, torch.stack, column) for position, column in columns.items()}
    return state, pytree.tree_unflatten([*map(stacked.get, range(structure[None].num_leaves))], structure[None])


def _scan(trace: Trace, combine: Function, init: Sequence[Any], xs: Any, additional_inputs: Any = ()) -> Any:
    is_flat = isinstance(combine, torch.fx.GraphModule)  # An ExportedProgram's, which returns one list.

    def step(state: Any, rows: Sequence[torch.Tensor]) -> Any:
        results = combine(*state, *rows, *additional_inputs)
        carry, result = (results[: len(init)], results[len(init) :]) if is_flat else results
        leaves, structures[None] = pytree.tree_flatten(carry)
        return tuple(leaves), result

    structures = Unwatched()
    state, stacked = _scan_rows(trace, step, tuple(init), xs)
    return (*state, *stacked) if is_flat else (pytree.tree_unflatten(state, structures[None]), stacked)


def _map(trace: Trace, body: Function, xs: Sequence[torch.Tensor], captured: Sequence[Any]) -> Any:
    return _scan_rows(trace, lambda state, rows: (state, body(*rows, *captured)), (), xs)[1]


def _associative_scan(trace: Trace, combine: Function, xs: Sequence[torch.Tensor], additional_inputs: Any = ()) -> Any:
    def step(state: Any, rows: Sequence[torch.Tensor]) -> Any:
        started, totals = state
        result = combine(*totals, *rows, *additional_inputs)
        leaves, structure = pytree.tree_flatten(result)
        totals = tuple(torch.where(started, total, row) for total, row in zip(leaves, rows, strict=True))
        return (torch.ones_like(started), totals), pytree.tree_unflatten(totals, structure)

    started = torch.zeros((), dtype=torch.bool, device=xs[0].device)
    return _scan_rows(trace, step, (started, tuple(x[0] for x in xs)), xs)[1]


def _flex_attention(
    trace: Trace,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    score_mod: Function,
    block_mask: Sequence[Any],
    scale: Any,
    kernel_options: Any,
    score_buffers: Sequence[Any] = (),
    mask_buffers: Sequence[Any] = (),
) -> tuple[torch.Tensor, ...]:
    """The two functions are written for one score, and are given all at once. The statistics are to base 2."""
    group = query.shape[1] // key.shape[1]
    key, value = (x.repeat_interleave(group, 1) if group > 1 else x for x in (key, value))
    working = torch.promote_types(query.dtype, torch.float32)
    scores = query.to(working) @ key.to(working).mT * scale
    positions = [
        torch.arange(size, device=query.device).reshape(-1, *[1] * (3 - axis)) for axis, size in enumerate(scores.shape)
    ]
    modified = score_mod(scores, *positions, *score_buffers).expand(scores.shape)
    scores = torch.where(block_mask[-1](*positions, *mask_buffers), modified, -math.inf)
    highest = scores.amax(-1)
    weights = torch.where(highest[..., None] == -math.inf, 0, scores.softmax(-1))
    return weights.to(query.dtype) @ value, scores.logsumexp(-1) / math.log(2), highest / math.log(2)


_HANDLERS: dict[str, Function] = {
    "associative_scan": _associative_scan,
    "cond": _cond,
    "flex_attention": _flex_attention,
    "map_impl": _map,
    "scan": _scan,
    "switch": _switch,
    "while_loop": _while_loop,
}


def handler(name: str) -> Function:
    return _HANDLERS.get(name) or (lambda trace, *args, **kwargs: trace.refuse(name, "no lowering"))
