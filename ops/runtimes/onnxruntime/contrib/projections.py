"""The attention kernel also takes the query, the key and the value side by side, so one product can give all three."""

from __future__ import annotations

from collections.abc import Sequence

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Tensor
from atenforge.ops.runtimes.recognition.reading import made_by, source


def one_projection(edits: Edits, parts: Sequence[Tensor]) -> Tensor | None:
    """The parts joined along their last axis, if each is the same rows times a stored matrix, and has no other use."""
    products = [made_by(x, "MatMul") for x in parts]
    if not all(products) or any(rows is not products[0][0] for rows, _ in products) or len(set(parts)) < len(parts):
        return None
    if not all(edits.only_reader(x) for x in parts) or not all(_is_stored(edits, matrix) for _, matrix in products):
        return None
    return products[0][0] @ edits.g.cat([matrix for _, matrix in products], 1)


def _is_stored(edits: Edits, matrix: Tensor) -> bool:
    """And read once, so that the file holds the joined matrix in place of its parts."""
    weight = matrix if (earlier := source(matrix, "Transpose")) is None else earlier
    is_read_once = edits.only_reader(matrix) is not None and edits.only_reader(weight) is not None
    return matrix.rank == 2 and weight.constant is not None and is_read_once
