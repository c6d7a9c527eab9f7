"""Nodes whose second input was an attribute in older opsets."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.targets import former_attribute
from atenforge.ops.core.tensor import Node, Tensor


def respell(
    op: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any], opset: int
) -> tuple[Sequence[Tensor | None], dict[str, Any]]:
    if len(inputs) != 2 or (name := former_attribute(op, opset)) is None:
        return inputs, attributes
    data, argument = inputs
    if argument is None:
        return [data], attributes
    if argument.constant is None:
        raise UnsupportedError(f"at opset {opset}, the {name} of ONNX's {op} can't depend on the run")
    return [data], {**attributes, name: argument.constant.tolist()}


def respelled(node: Node, opset: int) -> Node:
    inputs, attributes = respell(node.op, node.inputs, node.attributes, opset)
    return node if inputs is node.inputs else dataclasses.replace(node, inputs=inputs, attributes=attributes)
