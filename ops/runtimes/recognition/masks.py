"""Proves that an attention mask is causal, or has a window, from the nodes that make it.

The queries are the last of the tokens that the keys stand for. So key `j` is `j - i - (keys - queries)` tokens *ahead*
of query `i`. A `Band` bounds that distance wherever a mask may let a query see a key, in every run. It comes from
comparisons of positions, triangles and constants. Whatever else a mask holds, such as padding, can only narrow it.
"""

from __future__ import annotations

import dataclasses
import math

import torch

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.sizes import Dim, bounds, same, same_shape
from atenforge.ops.core.tensor import Tensor
from atenforge.ops.runtimes.recognition.positions import Formulas
from atenforge.ops.runtimes.recognition.reading import RESHAPING, arguments, attribute, scalar, source

# Each as `sign * (a - b) >= least`.
_COMPARISONS = {"GreaterOrEqual": (1, 0), "Greater": (1, 1), "LessOrEqual": (-1, 0), "Less": (-1, 1)}


@dataclasses.dataclass(frozen=True)
class Band:
    low: float = -math.inf
    high: float = math.inf
    exact: bool = False  # Whether every key within it is seen.

    def __and__(self, other: Band) -> Band:
        return Band(max(self.low, other.low), min(self.high, other.high), self.exact and other.exact)

    def __or__(self, other: Band) -> Band:
        if self.low > self.high or other.low > other.high:
            return other if self.low > self.high else self
        return Band(min(self.low, other.low), max(self.high, other.high))


EVERYTHING = Band(exact=True)
_NOTHING = Band(math.inf, -math.inf, exact=True)
_UNKNOWN = Band()


class Masks:
    """For runs with a batch that is not empty."""

    def __init__(self, g: Builder, batch: Dim, queries: Dim, keys: Dim) -> None:
        self._formulas = Formulas(g, batch)
        self._queries, self._keys = queries, keys
        self._found: dict[tuple[Tensor, bool, bool], Band] = {}

    def of_bias(self, bias: Tensor) -> Band:
        """Where it may be other than -inf. The band is exact if the bias is 0 throughout it."""
        if bias.constant is not None:
            band = self._of_constant(bias.constant != -math.inf, False)
            return band if bool((bias.constant[bias.constant != -math.inf] == 0).all()) else band & _UNKNOWN
        if bias.node is None:
            return _UNKNOWN
        op, operands = bias.node.op, arguments(bias.node)
        if op == "Where":
            condition, chosen, otherwise = operands
            return (self.where(condition, True) & self.of_bias(chosen)) | (
                self.where(condition, False) & self.of_bias(otherwise)
            )
        return self.of_bias(operands[0]) if _keeps_matrices(bias) else _UNKNOWN

    def where(self, x: Tensor, truth: bool, cropped: bool = False) -> Band:
        """Where `bool(x)` may be `truth`. If `cropped`, the mask is only the top left corner of `x`."""
        if (x, truth, cropped) not in self._found:
            self._found[x, truth, cropped] = self._where(x, truth, cropped)
        return self._found[x, truth, cropped]

    def _where(self, x: Tensor, truth: bool, cropped: bool) -> Band:
        if x.constant is not None:
            return self._of_constant(x.constant.bool() == truth, cropped)
        if x.node is None:
            return _UNKNOWN
        op, operands = x.node.op, arguments(x.node)
        if op == "Not" or (op == "Equal" and scalar(operands[1]) == 0):
            return self.where(operands[0], not truth, cropped)
        if op in ("And", "Or"):
            a, b = (self.where(operand, truth, cropped) for operand in operands)
            return a & b if (op == "And") == truth else a | b
        if op in _COMPARISONS:
            return self._of_comparison(op, operands, truth, cropped)
        if op == "Trilu":
            return self._of_triangle(x, operands, truth, cropped)
        if _keeps_matrices(x) or (op == "Cast" and torch.bool in (x.dtype, operands[0].dtype)):
            return self.where(operands[0], truth, cropped)
        if op == "Slice" and self._is_corner(x, operands):
            return self.where(operands[0], truth, True)
        return _UNKNOWN

    def _is_corner(self, x: Tensor, operands: list[Tensor]) -> bool:
        if len(operands) != 4 or scalar(operands[1]) != 0:
            return False
        axis, end = scalar(operands[3]), self._formulas.size(operands[2])
        return (axis == x.rank - 2 and same(end, self._queries)) or (axis == x.rank - 1 and same(end, self._keys))

    def _of_comparison(self, op: str, operands: list[Tensor], truth: bool, cropped: bool) -> Band:
        a, b = map(self._formulas.positions, operands)
        difference = a and b and a.plus(b, -1)
        if difference is None or not difference.steps.keys() <= {-2, -1} or (step := difference.steps.get(-1)) is None:
            return _UNKNOWN
        if difference.steps.get(-2, -step) != -step:
            return _UNKNOWN
        sign, least = _COMPARISONS[op]
        if not truth:
            sign, least = -sign, 1 - least
        # Now sign * step * (j - i) >= least - sign * start.
        limit = (least - sign * difference.start) * sign * step
        return self._half_plane(limit, sign * step > 0, difference.lengths.get(-2, 1), difference.lengths[-1], cropped)

    def _of_triangle(self, x: Tensor, operands: list[Tensor], truth: bool, cropped: bool) -> Band:
        diagonal = self._formulas.size(operands[1]) if len(operands) > 1 else 0
        upper = bool(attribute(x, "upper", 1))
        rows, columns = x.shape[-2:]
        inside = self.where(operands[0], truth, cropped)
        if truth:
            return inside & self._half_plane(diagonal, upper, rows, columns, cropped)
        return inside | self._half_plane(diagonal + (-1 if upper else 1), not upper, rows, columns, cropped)

    def _of_constant(self, seen: torch.Tensor, cropped: bool) -> Band:
        if seen.all() or not seen.any():
            return EVERYTHING if seen.all() else _NOTHING
        seen = torch.atleast_2d(seen)
        rows, columns = seen.shape[-2:]
        ahead = torch.arange(columns, device="cpu") - torch.arange(rows, device="cpu")[:, None]
        distances = ahead.expand_as(seen)[seen]
        low, high = int(distances.min()), int(distances.max())
        band = self._half_plane(high, False, rows, columns, cropped)
        if low > 1 - rows:
            band &= self._half_plane(low, True, rows, columns, cropped)
        return band if bool((seen == ((ahead >= low) & (ahead <= high))).all()) else band & _UNKNOWN

    def _half_plane(self, limit: Dim, at_least: bool, rows: Dim, columns: Dim, cropped: bool) -> Band:
        """Where `j - i` is at least, or at most, `limit`, in a matrix that may yet be broadcast."""
        if not _is_never_broadcast(rows, self._queries):
            return _UNKNOWN
        if _is_never_broadcast(columns, self._keys):
            lowest, highest = bounds(limit - (self._keys - self._queries))
            exact = lowest == highest
            return Band(low=lowest, exact=exact) if at_least else Band(high=highest, exact=exact)
        # The columns are the keys, or else just one. Then a causal matrix hides whole rows, all but the last.
        if not cropped and not at_least and bounds(limit - (columns - rows))[1] <= 0:
            return Band(high=0)
        return _UNKNOWN


def _is_never_broadcast(size: Dim, full: Dim) -> bool:
    return same(size, full) or bounds(size)[0] > 1


def _keeps_matrices(x: Tensor) -> bool:
    """Whether `x` is its node's input with other batch axes, or broadcast."""
    earlier = source(x, *RESHAPING)
    if earlier is None:
        return source(x, "Expand") is not None
    return same_shape((1, 1, *earlier.shape)[-2:], (1, 1, *x.shape)[-2:])
