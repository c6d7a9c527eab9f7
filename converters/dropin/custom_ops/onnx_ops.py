"""`torch.onnx.ops`: operators that each stand for one ONNX node."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from atenforge.converters.dropin.custom_ops.examples import run_without_values
from atenforge.converters.dropin.custom_ops.fragments import Fragment, open_sized
from atenforge.converters.engine.torch_internals import find_overload, pytree
from atenforge.ops import Builder, Dim, Like, Tensor, UnsupportedError
from atenforge.ops.core.dtypes import TORCH_TYPES


def _symbolic(
    g: Builder, inputs: Sequence[Tensor | None], op: str, dtype: int, *, shape: Sequence[Dim], **rest: Any
) -> Tensor:
    return _symbolic_with_several_results(g, inputs, op, [dtype], shapes=[shape], **rest)[0]


def _symbolic_with_several_results(
    g: Builder,
    inputs: Sequence[Tensor | None],
    op: str,
    dtypes: Sequence[int],
    *,
    shapes: Sequence[Sequence[Dim]],
    domain: str,
    version: int | None,
    metadata_props_keys: Sequence[str],
    metadata_props_values: Sequence[str],
    **encoded: Any,
) -> list[Tensor]:
    if unknown := set(dtypes) - TORCH_TYPES.keys():
        raise UnsupportedError(f"tensors of {ir.DataType(unknown.pop()).name} are not supported")
    fragment = Fragment(g)
    node = ir.node(
        op,
        [None if x is None else fragment.input(x) for x in inputs],
        _decoded(**encoded),
        domain=domain,
        version=version,
        num_outputs=len(dtypes),
        metadata_props=dict(zip(metadata_props_keys, metadata_props_values, strict=True)),
    )
    fragment.add([node])
    return fragment.splice(node.outputs, lambda: [*map(Like, map(TORCH_TYPES.__getitem__, dtypes), shapes)])


def _decoded(
    attr_keys: Sequence[str], attr_types: Sequence[str], attr_pos: Sequence[Sequence[int]], **pools: Sequence[Any]
) -> dict[str, Any]:
    """Each attribute is a range of the ints, the floats or the strings. A type such as "is" means a list."""
    by_letter = {"i": pools["attr_ints"], "f": pools["attr_floats"], "s": pools["attr_strs"]}
    return {
        key: list(by_letter[kind[0]][start:end]) if kind[1:] else by_letter[kind][start]
        for key, kind, (start, end) in zip(attr_keys, attr_types, attr_pos, strict=True)
    }


def _standard(name: str, results: int, g: Builder, *inputs: Tensor | None, **attributes: Any) -> Any:
    """The operator has the ONNX op's own inputs and attributes."""
    op = name.removeprefix("onnx::").partition(".")[0]
    fragment = Fragment(g)
    values = [None if x is None else fragment.input(x) for x in inputs]
    # torch has None or 0 for an attribute that is left out.
    given = {key: value for key, value in attributes.items() if value or (key == "scale" and value is not None)}
    fragment.add([node := ir.node(op, values, given, num_outputs=results)])
    operator: Any = find_overload(name)
    outputs = fragment.splice(
        node.outputs, lambda: open_sized(pytree.tree_leaves(run_without_values(operator, inputs, attributes)))
    )
    return outputs if results > 1 else outputs[0]


LOWERINGS: Mapping[str, Callable[..., Any]] = {
    "onnx_symbolic::_symbolic": _symbolic,
    "onnx_symbolic::_symbolic_multi_out": _symbolic_with_several_results,
    **{
        name: functools.partial(_standard, name, results)
        for name, results in (("onnx::Attention.opset23", 4), ("onnx::RotaryEmbedding.opset23", 1))
    },
}
