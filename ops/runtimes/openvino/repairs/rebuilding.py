"""What the passes beside this module share."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.core.tensor import Node

_ROUNDS_TO_ZERO = 0.5


def again(g: Builder, node: Node, inputs: Sequence[Tensor | None] | None = None) -> Sequence[Tensor]:
    """The results of a copy of the node, which a replacement for its own results may depend on."""
    outs = [Like(x.dtype, x.shape) for x in node.outputs]
    return g.append(node.op, node.inputs if inputs is None else inputs, node.attributes, outs, node.label)


def unknown_zero(g: Builder) -> Tensor:
    """Of shape [1]. OpenVINO takes no random number for a constant, and infers no size through GatherElements."""
    if unknown_zero not in g.graph.memo:
        below_one = g.op.RandomUniform(shape=[1], high=_ROUNDS_TO_ZERO, out=Like(torch.float32, [1]))
        g.graph.memo[unknown_zero] = g.gather(below_one.to(torch.int64), 0, g.tensor([0]))
    zero: Tensor = g.graph.memo[unknown_zero]
    return zero


def with_unknown_sizes(g: Builder, x: Tensor) -> Tensor:
    """The same tensor, of whose shape OpenVINO knows nothing before the run."""
    shape = g.vector(x.shape) + unknown_zero(g)
    return g.append("Reshape", [x, shape], {"allowzero": 1}, [Like(x.dtype, x.shape)])[0]


def with_unknown_values(g: Builder, x: Tensor) -> Tensor:
    """The same numbers, which OpenVINO neither works out ahead of the run nor traces to the node that makes them."""
    return x + g.squeeze(unknown_zero(g), 0).to(x.dtype)


def draws_a_zero(node: Node) -> bool:
    return node.attributes.get("high") == _ROUNDS_TO_ZERO
