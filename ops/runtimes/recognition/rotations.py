"""Rotary position embeddings (Su et al. 2021), in which each head's first half turns with its second.

For the halves `a` and `b` of a head, the result is `[a * cos - b * sin, b * cos + a * sin]`. Models write that, or
`[a, b] * [cos, cos] + [-b, a] * [sin, sin]`. Some turn only the start of each head.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import torch

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import same, same_shape
from atenforge.ops.core.tensor import Tensor
from atenforge.ops.runtimes.recognition.heads import by_head, by_token
from atenforge.ops.runtimes.recognition.reading import (
    RESHAPING,
    attribute,
    either_way,
    joins_along,
    made_by,
    scalar,
    source,
    span_of_last_axis,
)


@dataclasses.dataclass(frozen=True)
class Rotation:
    result: Tensor
    x: Tensor  # [batch, heads, tokens, width], or with the heads after the tokens.
    cos: Tensor  # These two broadcast against x, and their first `pairs` columns count.
    sin: Tensor
    pairs: int

    @property
    def head_axis(self) -> int | None:
        """The axis along which the angles stay the same."""
        shared = (axis for axis in (1, 2) if all(_is_broadcast(table, axis) for table in (self.cos, self.sin)))
        return next((axis for axis in shared if isinstance(self.x.shape[axis], int)), None)

    @property
    def heads(self) -> int:
        return int(self.x.shape[1 if self.head_axis == 1 else 2])

    def by_token(self, g: Builder) -> Tensor:
        """`x` as [batch, tokens, heads * width]."""
        return by_token(g, self.x) if self.head_axis == 1 else g.flatten(self.x, 2)

    def as_result(self, g: Builder, turned: Tensor) -> Tensor:
        """From that layout back to the model's."""
        return by_head(g, turned, self.heads) if self.head_axis == 1 else g.unflatten(turned, 2, [self.heads, -1])

    def tables(self, g: Builder) -> list[Tensor]:
        """The cosines and the sines, each [batch or 1, tokens, pairs]."""
        batch = 1 if _is_broadcast(self.cos, 0) and _is_broadcast(self.sin, 0) else self.x.shape[0]
        tokens = self.x.shape[2 if self.head_axis == 1 else 1]
        shape = [batch, 1, tokens, self.pairs] if self.head_axis == 1 else [batch, tokens, 1, self.pairs]
        halves = (g.narrow(table, -1, 0, self.pairs) for table in (self.cos, self.sin))
        return [g.reshape(g.expand(half, shape), [batch, tokens, self.pairs]) for half in halves]


def rotations(edits: Edits) -> Iterator[Rotation]:
    for node in edits.nodes("Concat"):
        joined = node.outputs[0]
        if joined.rank != 4 or len(halves := joins_along(joined, -1)) != 2:
            continue
        found = _of_halves(joined, *halves) or _of_whole_heads(edits, joined, *halves)
        if found and same_shape(found.result.shape, found.x.shape):
            found = _with_unturned_rest(edits, found)
            if found.head_axis is not None:
                yield found


def _is_broadcast(table: Tensor, axis: int) -> bool:
    return table.rank < 4 - axis or same(table.shape[axis - 4], 1)


def _split_in_two(a: Tensor, b: Tensor) -> Tensor | None:
    """The tensor whose two halves these are."""
    first, second = span_of_last_axis(a), span_of_last_axis(b)
    if first is None or second is None or first[0] is not second[0] or first[2] == 0:
        return None
    x, _, half = first
    return x if (first[1], second[1], second[2], int(x.shape[-1])) == (0, half, 2 * half, 2 * half) else None


def _of_whole_heads(edits: Edits, turned: Tensor, negated: Tensor, a: Tensor) -> Rotation | None:
    b = source(negated, "Neg")
    x = None if b is None else _split_in_two(a, b)
    product = edits.only_reader(turned)
    total = product and edits.only_reader(product.outputs[0])
    if x is None or total is None:
        return None
    for straight, across in either_way(total.outputs[0], "Add"):
        cos, sin = _factor_of(straight, x), _factor_of(across, turned)
        if cos is not None and sin is not None and all(_is_doubled(table, int(x.shape[-1])) for table in (cos, sin)):
            return Rotation(total.outputs[0], x, cos, sin, int(a.shape[-1]))
    return None


def _of_halves(result: Tensor, first: Tensor, second: Tensor) -> Rotation | None:
    if not (terms := made_by(first, "Sub")):
        return None
    for a, cos in either_way(terms[0], "Mul"):
        for b, sin in either_way(terms[1], "Mul"):
            if (x := _split_in_two(a, b)) is None:
                continue
            sums = either_way(second, "Add")
            turns = any(_factor_of(p, b) is cos and _factor_of(q, a) is sin for p, q in sums)
            if turns and all(same_shape(table.shape[-1:], a.shape[-1:]) for table in (cos, sin)):
                return Rotation(result, x, cos, sin, int(a.shape[-1]))
    return None


def _factor_of(product: Tensor, x: Tensor) -> Tensor | None:
    return next((other for one, other in either_way(product, "Mul") if one is x), None)


def _is_doubled(table: Tensor, width: int) -> bool:
    """Whether its rows have this width, and two equal halves."""
    if not same_shape(table.shape[-1:], [width]):
        return False
    if table.constant is not None:
        return torch.equal(*table.constant.chunk(2, -1))
    if parts := joins_along(table, -1):
        return len(parts) == 2 and parts[0] is parts[1]
    if operands := made_by(table, "Cos", "Sin", "Cast", "Neg", "Mul", "Div"):
        return all(x.rank == 0 or same(x.shape[-1], 1) or _is_doubled(x, width) for x in operands)
    if (whole := source(table, "Gather")) is not None:
        return attribute(table, "axis") % whole.rank != whole.rank - 1 and _is_doubled(whole, width)
    if len(operands := made_by(table, "Slice")) == 4:
        return scalar(operands[3]) in range(table.rank - 1) and _is_doubled(operands[0], width)
    earlier = source(table, "Expand", *RESHAPING)
    return earlier is not None and _is_doubled(earlier, width)


def _with_unturned_rest(edits: Edits, rotation: Rotation) -> Rotation:
    """The rotation of whole heads that this one is part of, if there is one."""
    start, reader = span_of_last_axis(rotation.x), edits.only_reader(rotation.result)
    parts = joins_along(reader.outputs[0], -1) if reader else []
    if start is None or reader is None or len(parts) != 2 or parts[0] is not rotation.result:
        return rotation
    whole, rest = start[0], span_of_last_axis(parts[1])
    if rest is None or rest[0] is not whole or (start[1], *rest[1:]) != (0, start[2], whole.shape[-1]):
        return rotation
    return dataclasses.replace(rotation, result=reader.outputs[0], x=whole)
