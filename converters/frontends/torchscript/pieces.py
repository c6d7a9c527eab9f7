"""`unbind`, `split` and `chunk` where the number of pieces is known only at run time."""

from __future__ import annotations

from typing import Any

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.runs import Pieces
from atenforge.converters.engine.control.values import UNINITIALIZED, Raised
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.torchscript import containers
from atenforge.converters.frontends.torchscript.evaluator import Evaluator
from atenforge.converters.frontends.torchscript.handlers import handles
from atenforge.converters.frontends.torchscript.ir import Node
from atenforge.converters.frontends.torchscript.values import Outputs
from atenforge.ops import Dim, aten, axis


@handles("aten::unbind.int")
def unbind(ev: Evaluator, node: Node, x: Variable, dim: int) -> Any:
    shape, dim = x.read().shape, axis(dim, x.read().rank)
    if isinstance(shape[dim], int):
        return NotImplemented
    x = ev.call(aten.alias.default, x)  # The pieces outlast a later `x.unsqueeze_`.
    return [Pieces(x, shape[dim], lambda i: ev.call(aten.select.int, x, dim, i), shape[:dim] + shape[dim + 1 :])]


@handles("aten::split.Tensor aten::unsafe_split.Tensor")
def split(ev: Evaluator, node: Node, x: Variable, size: Dim, dim: int) -> Any:
    total = x.read().shape[dim]
    if isinstance(total, int) and isinstance(size, int):
        return NotImplemented
    return _slices(ev, x, dim, size, ev.g.sizes.max(_pieces_in(ev, total, size), 1))


@handles("aten::chunk aten::unsafe_chunk")
def chunk(ev: Evaluator, node: Node, x: Variable, chunks: Dim, dim: int) -> list[Any]:
    total = x.read().shape[dim]
    if isinstance(total, int) and isinstance(chunks, int):
        return ev.call(aten.chunk.default, x, chunks, dim)
    size = (total + chunks - 1) // chunks
    exact = isinstance(chunks, int) and size * chunks is total
    return _slices(ev, x, dim, size, chunks if exact else ev.g.pick(total == 0, chunks, _pieces_in(ev, total, size)))


@handles("prim::ConstantChunk")
def constant_chunk(ev: Evaluator, node: Node, x: Variable) -> Outputs:
    """It may give fewer pieces than it has outputs, if nothing uses the others."""
    chunks, needed = node.attributes["chunks"], node.attributes["needed"]
    items = chunk(ev, node, x, chunks, node.attributes["dim"])
    enough, message = runs.length(items) >= needed, f"the tensor is too short for {needed} of {chunks} chunks"
    if enough is False:
        raise Raised(message, node.origin.source)
    ev.checks.require(enough, message)
    return Outputs(containers.item(ev, node, items, i) if i < needed else UNINITIALIZED for i in range(chunks))


def _pieces_in(ev: Evaluator, total: Dim, size: Dim) -> Dim:
    size = ev.g.sizes.max(size, 1)
    return (total + size - 1) // size


def _slices(ev: Evaluator, x: Variable, dim: int, size: Dim, count: Dim) -> list[Any]:
    x = ev.call(aten.alias.default, x)
    shape: list[Dim | None] = list(x.read().shape)
    shape[dim] = None

    def piece(i: Dim) -> Variable:
        return ev.call(aten.slice.Tensor, x, dim, i * size, (i + 1) * size)

    return [*map(piece, range(count))] if isinstance(count, int) else [Pieces(x, count, piece, shape)]
