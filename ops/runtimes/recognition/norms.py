"""`x / sqrt(mean(x ** 2) + eps) * scale` over the last axis (Zhang and Sennrich 2019)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import same_shape
from atenforge.ops.core.tensor import Tensor
from atenforge.ops.runtimes.recognition.reading import arguments, attribute, either_way, made_by, scalar, source


class RmsNorm(NamedTuple):
    result: Tensor
    x: Tensor
    scale: Tensor  # A vector as long as a row.
    eps: float


def rms_norms(edits: Edits) -> Iterator[RmsNorm]:
    for node in edits.nodes("RMSNormalization"):
        (x, scale), result = arguments(node), node.outputs[0]
        if attribute(result, "axis", -1) in (-1, x.rank - 1) and same_shape(scale.shape, x.shape[-1:]):
            yield RmsNorm(result, x, scale, node.attributes.get("epsilon", 1e-5))
    for node in edits.nodes("Mul") if edits.nodes("ReduceMean") else ():
        for normalized, scale in either_way(node.outputs[0], "Mul"):
            if scale.rank != 1 or not same_shape(scale.shape, normalized.shape[-1:]):
                continue
            for x, root in _quotients(normalized):
                if (eps := _eps_of_root_mean_square(root, x)) is not None:
                    yield RmsNorm(node.outputs[0], x, scale, eps)


def _quotients(y: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    if pair := made_by(y, "Div"):
        yield pair[0], pair[1]
    for x, inverse in either_way(y, "Mul"):
        if (pair := made_by(inverse, "Div")) and scalar(pair[0]) == 1 and pair[0].rank <= x.rank:
            yield x, pair[1]
        elif (root := source(inverse, "Reciprocal")) is not None:
            yield x, root


def _eps_of_root_mean_square(root: Tensor, x: Tensor) -> float | None:
    if (total := source(root, "Sqrt")) is None or not same_shape(root.shape, [*x.shape[:-1], 1]):
        return None
    for mean, eps in either_way(total, "Add"):
        if _is_mean_of_rows(mean) and _is_square(made_by(mean, "ReduceMean")[0], x):
            return value if (value := scalar(eps)) is not None and value >= 0 else None
    return None


def _is_mean_of_rows(mean: Tensor) -> bool:
    """Told from the shapes, since the axes are an input or an attribute as the opset has it."""
    x = source(mean, "ReduceMean")
    return x is not None and x.rank > 0 and same_shape(mean.shape, [*x.shape[:-1], 1])


def _is_square(y: Tensor, x: Tensor) -> bool:
    if pair := made_by(y, "Pow"):
        return pair[0] is x and scalar(pair[1]) == 2
    return any(a is x and b is x for a, b in either_way(y, "Mul"))
