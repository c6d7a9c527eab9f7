"""Makes each node runnable on the target: as it is, substituted, repaired, backported, expanded or widened."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import onnx.defs
import torch

from atenforge.ops.core.backports import backport
from atenforge.ops.core.dtypes import FLOAT8S, dtype_name
from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.liveness import live_nodes, live_values
from atenforge.ops.core.provenance import leaves_device, node_leaves_device
from atenforge.ops.core.rewrites import EXPANSIONS, SUBSTITUTES, Rewrites
from atenforge.ops.core.targets import Signature
from atenforge.ops.core.tensor import Graph, Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

# Casting back from a wider integer wraps round, as the narrow arithmetic would have.
_WIDER: dict[torch.dtype, tuple[torch.dtype, ...]] = {
    torch.bool: (torch.int32, torch.int64),
    torch.uint8: (torch.int16, torch.int32, torch.int64),
    torch.int8: (torch.int16, torch.int32, torch.int64),
    torch.int16: (torch.int32, torch.int64),
    torch.uint16: (torch.int32, torch.int64),
    torch.int32: (torch.int64,),
    torch.uint32: (torch.int64,),
    torch.float16: (torch.float32, torch.float64),
    torch.bfloat16: (torch.float32, torch.float64),
    torch.float32: (torch.float64,),
    **dict.fromkeys(FLOAT8S, (torch.float32,)),
}
# These only move or pick elements, so any dtype that holds the values will do.
_SELECTING = op_set(
    """ArgMax ArgMin DepthToSpace Expand MaxPool NonZero Pad ReduceMax ReduceMin SpaceToDepth Tile TopK Trilu
    Unique Where"""
)


def rewrite(
    g: Builder,
    table: Rewrites,
    op: str,
    inputs: Sequence[Tensor | None],
    attributes: dict[str, Any],
    outs: Sequence[Like] = (),
) -> Sequence[Tensor] | None:
    """The results of the first entry of `table` that takes the node."""
    return next(_rewritten(g, table, op, inputs, attributes, outs), None) if table.of(op) else None


def _rewritten(
    g: Builder,
    table: Rewrites,
    op: str,
    inputs: Sequence[Tensor | None],
    attributes: dict[str, Any],
    outs: Sequence[Like],
) -> Iterator[Sequence[Tensor]]:
    data = inputs[1 if op == "Where" else 0] if inputs else None
    for entry in table.of(op):
        if data is None or data.dtype not in entry.dtypes:
            continue
        if entry.fixed_in and not g.target.predates(entry.fixed_in):
            continue
        if (attempt := (entry.function, data.dtype)) in g.expanding:
            continue
        g.expanding.add(attempt)
        try:
            result = entry.function(g, *([outs, *inputs] if table.takes_outs else inputs), **attributes)
        finally:
            g.expanding.remove(attempt)
        if result is not None:
            yield (result,) if isinstance(result, Tensor) else result


def _substitute(
    g: Builder, op: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any], outs: Sequence[Like]
) -> Sequence[Tensor] | None:
    """The results of the first substitute whose nodes all stay on the device. Those of the others are left dead."""
    graph = g.graph
    built, remembered = len(graph.nodes), len(graph.memo)
    for results in _rewritten(g, SUBSTITUTES, op, inputs, attributes, outs):
        new = Graph(nodes=graph.nodes[built:])
        if not any(node_leaves_device(g.target, node) for node in live_nodes(new, live_values(new, results))):
            return results
        # Or a later substitute would be handed these nodes, and take them for the model's own.
        while len(graph.memo) > remembered:
            graph.memo.popitem()
    return None


def legalize(
    g: Builder, op: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any], outs: Sequence[Like]
) -> Sequence[Tensor] | None:
    """The node's results computed another way, or None if it runs as it is."""
    # Before the repairs, which are about the kernel that the node would leave the device for.
    may_leave = g.target.on_device and SUBSTITUTES.of(op) and onnx.defs.has(op, g.opset)
    is_leaving = may_leave and leaves_device(g.target, op, inputs, attributes, outs)
    if is_leaving and (substituted := _substitute(g, op, inputs, attributes, outs)):
        return substituted
    for table in g.target.rewrites:
        if rewritten := rewrite(g, table, op, inputs, attributes, outs):
            return rewritten
    if backported := backport(g, op, inputs, attributes, outs):
        return backported
    signature = g.target.signature(op)
    lacking = {p: dtype for p, dtype in _bindings(op, signature, inputs).items() if dtype not in signature.dtypes[p]}
    if not lacking:
        return None
    if expanded := rewrite(g, EXPANSIONS, op, inputs, attributes):
        return expanded
    wider = {p: _widen(g, op, dtype, signature.dtypes[p]) for p, dtype in lacking.items()}
    widened = [None if x is None else x.to(wider.get(signature.input(i))) for i, x in enumerate(inputs)]
    wide_outs = [Like(wider.get(signature.output(i), out.dtype), out.shape) for i, out in enumerate(outs)]
    results = g.emit(op, widened, attributes, wide_outs)
    return [result.to(out.dtype) for result, out in zip(results, outs, strict=True)]


def _bindings(op: str, signature: Signature, inputs: Sequence[Tensor | None]) -> dict[str, torch.dtype]:
    bound: dict[str, torch.dtype] = {}
    for position, x in enumerate(inputs):
        if x is not None and bound.setdefault(signature.input(position), x.dtype) != x.dtype:
            raise TypeError(f"{op} got mixed dtypes: {list(inputs)}")
    return bound


def _widen(g: Builder, op: str, dtype: torch.dtype, runnable: frozenset[torch.dtype]) -> torch.dtype:
    candidates = list(_WIDER.get(dtype, ()))
    if op in _SELECTING and not dtype.is_floating_point and dtype.itemsize <= 4:
        candidates = [torch.uint8] * (dtype == torch.bool) + candidates
        candidates += [torch.float32] * (dtype.itemsize <= 2) + [torch.float64]
    for candidate in candidates:
        if candidate in runnable:
            return candidate
    raise UnsupportedError(f"{g.target} can't run {op} in {dtype_name(dtype)}, nor in any wider dtype")
