"""A factor for each token, which attention applies to every head, is applied once the heads are side by side.

ONNX Runtime multiplies a row at a time, and there the rows are several times as long.
"""

from __future__ import annotations

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import same, same_shape
from atenforge.ops.runtimes.recognition.heads import by_token
from atenforge.ops.runtimes.recognition.reading import arguments, either_way


def scale_joined_heads(edits: Edits) -> None:
    for move in edits.nodes("Transpose"):
        scaled, joining = arguments(move)[0], edits.only_reader(move.outputs[0])
        if move.attributes["perm"] != [0, 2, 1, 3] or joining is None or edits.only_reader(scaled) is None:
            continue
        (batch, heads, tokens, width), joined = scaled.shape, joining.outputs[0]
        if joining.op != "Reshape" or not same_shape(joined.shape, [batch, tokens, heads * width]):
            continue
        if edits.is_replaced(scaled) or edits.is_replaced(joined):
            continue
        for x, factor in either_way(scaled, "Mul"):
            is_by_token = factor.rank == 4 and same(factor.shape[1], 1) and same(factor.shape[3], 1)
            if is_by_token and factor.constant is None and same_shape(x.shape, scaled.shape):
                with edits.beside(joining) as g:
                    edits.replace(joined, by_token(g, x) * g.squeeze(factor, 1))
