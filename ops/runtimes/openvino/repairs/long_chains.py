"""OpenVINO fuses elementwise nodes without limit, and fails to load a kernel that needs more registers than there are.

With AVX2 there are 16, of which an op such as Exp takes five for itself. The pass estimates what a fused kernel
would hold at once, in the worst order of its nodes, and cuts it where that is too much.
"""

from __future__ import annotations

from typing import NamedTuple

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.inference import op_set
from atenforge.ops.runtimes.openvino.repairs.rebuilding import again, unknown_zero

_REGISTERS = 10
_FUSED = op_set(
    """Abs Add And Cast Ceil Clip Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSwish Less LessOrEqual
    Max Min Mish Mul Neg Not Or PRelu Pow Reciprocal Relu Round Sigmoid Sqrt Sub Tanh Where Xor"""
)


class _Need(NamedTuple):
    waiting: int = 1  # Operands that are held while the next one is computed.
    shared: frozenset[Tensor] = frozenset()  # Values that are held for a later reader.

    @property
    def registers(self) -> int:
        return self.waiting + len(self.shared)


def cut_long_chains(edits: Edits) -> None:
    nodes = sorted((node for op in _FUSED for node in edits.nodes(op)), key=lambda n: edits.position(n.outputs[0]))
    needs: dict[Tensor, _Need] = {}
    for node in nodes:
        result = node.outputs[0]
        operands = {x: None for x in node.inputs if x is not None and not _is_scalar(x)}
        if result.is_empty or all(x.is_integral for x in (result, *operands)):  # It fuses integers another way.
            continue
        while (need := _joint_need(edits, list(operands), needs)).registers > _REGISTERS:
            neediest = max((x for x in operands if x in needs), key=lambda x: needs[x].registers)
            del needs[neediest]
            assert neediest.node is not None
            with edits.beside(neediest.node) as g:
                edits.replace(neediest, _unfusable_copy(g, again(g, neediest.node)[0]))
        # What another kind of node reads, such as the sum along a residual path, ends its kernel.
        if all(reader.op in _FUSED for reader in edits.readers(result)):
            needs[result] = need


def _is_scalar(x: Tensor) -> bool:
    return x.constant is not None and x.constant.numel() == 1


def _joint_need(edits: Edits, operands: list[Tensor], needs: dict[Tensor, _Need]) -> _Need:
    each = [needs.get(x, _Need()) for x in operands] or [_Need()]
    reread = frozenset(x for x in operands if len(set(edits.readers(x))) > 1)
    return _Need(len(each) - 1 + max(need.waiting for need in each), reread.union(*(need.shared for need in each)))


def _unfusable_copy(g: Builder, x: Tensor) -> Tensor:
    return g.append("Gather", [g.unsqueeze(x, 0), g.squeeze(unknown_zero(g), 0)], {}, [Like(x.dtype, x.shape)])[0]
