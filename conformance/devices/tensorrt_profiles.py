"""Carries a file's profile from its inputs to every value at which TensorRT's provider may cut the graph.

The provider wants a range for each input of each subgraph: of its shape if that is dynamic, and of its elements if it
holds sizes. An inner dim is named by its formula over the inputs' dims, such as `past + seq`, so its range comes from
evaluating that at a few points: the profile's three, and each end with one dim at the other. That bounds any formula
that rises with some dims and falls with one. The nodes that compute on sizes are run at the same points.
"""

from __future__ import annotations

import ast
import contextlib
import json
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from atenforge.conformance.devices.placement import nodes_on_sizes

Point = Mapping[str, int]  # A size for each name of an input's dim.
Range = dict[str, list[int]]  # By "min", "opt" and "max".

# A remainder is left out: its ends are not at the ends of its operands.
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "min": min,
    "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
}
_INT32 = np.iinfo(np.int32)


def ranges_of(model: onnx.ModelProto) -> dict[str, Range]:
    """By value. Empty if the file has no profile."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    profile = json.loads(metadata.get("atenforge.profile", "{}"))
    scalars = profile.get("scalars", {})
    if not (points := list(_points(model.graph, profile.get("inputs", {})))) or not (points[0] or scalars):
        return {}
    found = [_numbers_at(model, point, scalars) for point in points]
    read = {name for node in model.graph.node for name in node.input}
    has_bodies = any(attribute.HasField("g") for node in model.graph.node for attribute in node.attribute)
    ranges = {}
    for name, usual in found[0].items():
        if (name in read or has_bodies) and all(name in numbers for numbers in found):
            table = np.array([numbers[name] for numbers in found])
            if _INT32.min <= table.min() and table.max() <= _INT32.max:
                ranges[name] = {"min": table.min(0).tolist(), "opt": usual, "max": table.max(0).tolist()}
    return ranges


def _points(graph: onnx.GraphProto, inputs: Mapping[str, Range]) -> Iterator[Point]:
    """The usual one comes first."""
    low, usual, high = (
        {
            dim.dim_param: size
            for x in graph.input
            if x.name in inputs
            for dim, size in zip(x.type.tensor_type.shape.dim, inputs[x.name][point], strict=False)
            if dim.dim_param
        }
        for point in ("min", "opt", "max")
    )
    yield from (usual, low, high)
    for name in usual if len(usual) > 1 else ():
        yield from (low | {name: high[name]}, high | {name: low[name]})


def _numbers_at(model: onnx.ModelProto, point: Point, scalars: Mapping[str, int]) -> dict[str, list[int]]:
    """The shape of each dynamic value, and the elements of each that holds sizes, as far as they can be told."""
    graph, shapes, dynamic = model.graph, {}, set()
    for x in (*graph.input, *graph.value_info, *graph.output):
        dims = x.type.tensor_type.shape.dim
        if any(dim.dim_param for dim in dims):
            dynamic.add(x.name)
        with contextlib.suppress(KeyError, SyntaxError, ZeroDivisionError):
            shapes[x.name] = [max(_size(dim.dim_param, point), 0) if dim.dim_param else dim.dim_value for dim in dims]
    sizes = _sizes(model, shapes, scalars)
    elements = {name: x.ravel().tolist() for name, x in sizes.items() if x.size and name not in dynamic}
    return elements | {name: shape for name, shape in shapes.items() if name in dynamic}


def _sizes(
    model: onnx.ModelProto, shapes: Mapping[str, list[int]], scalars: Mapping[str, int]
) -> dict[str, NDArray[Any]]:
    graph, opsets = model.graph, {entry.domain: entry.version for entry in model.opset_import}
    on_sizes = nodes_on_sizes(graph, frozenset(scalars))
    nodes = [node for node in graph.node if node.name in on_sizes]
    read = {name for node in nodes if node.op_type not in ("Shape", "Size") for name in node.input}
    constants = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer if x.name in read}
    values: dict[str, NDArray[Any]] = {name: np.array(value, np.int64) for name, value in scalars.items()}
    values.update(constants)
    for node in nodes:
        # It stays unknown if an operand is, or if the node is a check that fails at this point.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            if node.op_type in ("Shape", "Size"):
                feeds = {node.input[0]: np.broadcast_to(np.int8(0), shapes[node.input[0]])}
            else:
                feeds = {name: values[name] for name in node.input if name}
            results = ReferenceEvaluator(node, opsets=opsets).run(None, feeds)
            values.update(zip(node.output, map(np.asarray, results), strict=True))
    return {name: x for name, x in values.items() if name not in constants and x.dtype.kind == "i"}


def _size(formula: str, point: Point) -> int:
    """Raises KeyError if it has more than the inputs' dims in it."""
    return point[formula] if formula in point else _evaluate(ast.parse(formula, mode="eval").body, point)


def _evaluate(node: ast.expr, point: Point) -> int:
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.Name(id=name):
            return point[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate(operand, point)
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate(left, point), _evaluate(right, point))
        case ast.Call(func=ast.Name(id=name), args=[left, right]):
            return _FUNCTIONS[name](_evaluate(left, point), _evaluate(right, point))
    raise KeyError(ast.unparse(node))
