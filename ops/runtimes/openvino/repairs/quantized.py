"""OpenVINO computes on the integers behind a DequantizeLinear, and in some ops pads them with 0 for the zero point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from atenforge.ops import FLOATS, Builder, Like, Tensor
from atenforge.ops.runtimes.openvino.repairs.rebuilding import with_unknown_values
from atenforge.ops.runtimes.openvino.repairs.table import TYPED_REPAIRS

_IS_WRONG: dict[str, Callable[[Tensor, dict[str, Any]], object]] = {
    "AveragePool": lambda _, attributes: attributes.get("count_include_pad") and any(attributes.get("pads", ())),
    "Conv": lambda x, _: x.rank == 5,
    "Pad": lambda *_: True,
}


def _in_floats(op: str) -> Callable[..., Sequence[Tensor] | None]:
    def repaired(
        g: Builder, outs: Sequence[Like], x: Tensor, *others: Tensor | None, **attributes: Any
    ) -> Sequence[Tensor] | None:
        if x.node is None or x.node.op != "DequantizeLinear" or not _IS_WRONG[op](x, attributes):
            return None
        return g.emit(op, [with_unknown_values(g, x), *others], attributes, outs)

    return repaired


for _op in _IS_WRONG:
    TYPED_REPAIRS.add(_op, FLOATS)(_in_floats(_op))
