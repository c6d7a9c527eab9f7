"""What a value is computed from, which decides where a runtime computes it.

What comes from constants alone is folded as the file is loaded. Arithmetic on sizes stays on the CPU, which reads the
shapes. Only the rest is work for a device, and only a node of that kind can be said to leave it.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from atenforge.ops.core.inference import op_set
from atenforge.ops.core.tensor import Like, Node, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.targets import Target

Fact = TypeVar("Fact")

_READS_SIZES = op_set("Shape Size")
# Runtimes keep a DequantizeLinear of constants, so that weights stay small.
_NEVER_FOLDED = op_set(
    """Bernoulli DequantizeLinear Dropout If Loop Multinomial RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike"""
)
# These make a tensor's worth of values, even from sizes alone.
_FILLS = op_set("ConstantOfShape Expand Range Tile")
_MOST_SIZES = 16


class Provenance(enum.Enum):
    CONSTANTS = enum.auto()
    SIZES = enum.auto()
    DATA = enum.auto()


def deduced(x: Tensor, needs: Callable[[Tensor], Sequence[Tensor]], deduce: Callable[[Tensor], Fact]) -> Fact:
    """`deduce(x)`, remembered, and called only once it has been for what `x` needs. Graphs are too deep to recurse."""
    known, pending = x.g.facts[deduce], [x]
    while x not in known:
        if missing := [need for need in needs(pending[-1]) if need not in known]:
            pending += missing
        elif (value := pending.pop()) not in known:
            known[value] = deduce(value)
    fact: Fact = known[x]
    return fact


def operands_of(x: Tensor) -> list[Tensor]:
    return [operand for operand in x.node.inputs if operand is not None] if x.node else []


def provenance(x: Tensor) -> Provenance:
    return deduced(x, operands_of, _provenance)


def computes_on_data(op: str, inputs: Sequence[Tensor | None]) -> bool:
    return _of_node(op, [x for x in inputs if x is not None]) is Provenance.DATA


def leaves_device(
    target: Target, op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outs: Sequence[Like]
) -> bool:
    """Whether the node is work for the target's device, which hands it to the CPU."""
    if target.on_device is None or target.on_device(op, inputs, attributes, outs):
        return False
    return computes_on_data(op, inputs)


def node_leaves_device(target: Target, node: Node) -> bool:
    outs = [Like(x.dtype, x.shape) for x in node.outputs]
    return leaves_device(target, node.op, node.inputs, node.attributes, outs)


def _provenance(x: Tensor) -> Provenance:
    if x.node is None:
        return Provenance.DATA if x.constant is None else Provenance.CONSTANTS
    return _of_node(x.node.op, operands_of(x))


def _of_node(op: str, inputs: Sequence[Tensor]) -> Provenance:
    if op in _READS_SIZES:
        return Provenance.SIZES
    kinds = [provenance(x) for x in inputs]
    if op in _NEVER_FOLDED or "::" in op or Provenance.DATA in kinds:
        return Provenance.DATA
    if Provenance.SIZES not in kinds:
        return Provenance.CONSTANTS
    constants = [x for x, kind in zip(inputs, kinds, strict=True) if kind is Provenance.CONSTANTS]
    is_small = all(x.is_static and x.rank <= 1 and x.numel <= _MOST_SIZES for x in constants)
    return Provenance.SIZES if is_small and op not in _FILLS else Provenance.DATA
