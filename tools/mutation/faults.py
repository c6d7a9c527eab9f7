"""The kinds of fault. Each takes a node of a lowering's syntax tree, and yields the code that may stand in its place.

They keep to slips that leave a lowering able to run: a fault that raises at once flatters the tests.
"""

from __future__ import annotations

import ast
import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)


@dataclasses.dataclass(frozen=True)
class Surroundings:
    # The innermost function that holds the node, if one does.
    function: ast.FunctionDef | None
    # The module's own functions.
    functions: Mapping[str, ast.FunctionDef]


def _both_ways(pairs: str) -> dict[str, str]:
    return {a: b for pair in pairs.split() for a, b in itertools.permutations(pair.split(":"))}


_COMPARISONS = _both_ways("Lt:LtE Gt:GtE Eq:NotEq")
_ARITHMETIC = _both_ways("Add:Sub BitAnd:BitOr FloorDiv:Mod LShift:RShift") | {"Mult": "Add", "Div": "Mult"}
_ORDERED = (ast.Sub, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult)
_SIBLINGS = _both_ways(
    """Less:LessOrEqual Greater:GreaterOrEqual Max:Min ArgMax:ArgMin ReduceMax:ReduceMin Floor:Ceil Sin:Cos Sinh:Cosh
    Asin:Acos Asinh:Acosh Sigmoid:Tanh IsNaN:IsInf Softmax:LogSoftmax And:Or
    maximum:minimum amax:amin argmax:argmin max:min any:all sum:mean isnan:isinf floor:ceil fmod:remainder real:imag"""
) | {"Round": "Floor", "Relu": "Abs", "INT_TO_FLOAT": "PROMOTE", "BOOL_TO_LONG": "PROMOTE", "PROMOTE": "NO_OPMATH"}
_SIBLING_NAMES = ("max", "min", "any", "all", "INT_TO_FLOAT", "BOOL_TO_LONG", "PROMOTE")
_NARROWER = {"float64": "float32", "float32": "float16", "int64": "int32", "int32": "int16", "complex128": "complex64"}


def _with(node: Node, **fields: Any) -> Node:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def comparison(node: ast.AST, _: Surroundings) -> Iterator[ast.AST]:
    if isinstance(node, ast.Compare):
        for i, op in enumerate(node.ops):
            if other := _COMPARISONS.get(type(op).__name__):
                yield _with(node, ops=[*node.ops[:i], getattr(ast, other)(), *node.ops[i + 1 :]])


def arithmetic(node: ast.AST, _: Surroundings) -> Iterator[ast.AST]:
    if isinstance(node, ast.BinOp | ast.AugAssign) and (other := _ARITHMETIC.get(type(node.op).__name__)):
        sequences = ast.List | ast.Tuple | ast.ListComp | ast.JoinedStr | ast.Dict
        if not any(isinstance(operand, sequences) for operand in ast.iter_child_nodes(node)):
            yield _with(node, op=getattr(ast, other)())
    elif isinstance(node, ast.BoolOp):
        yield _with(node, op=ast.Or() if isinstance(node.op, ast.And) else ast.And())
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and not isinstance(node.operand, ast.Constant):
        yield node.operand


def constant(node: ast.AST, _: Surroundings) -> Iterator[ast.AST]:
    if isinstance(node, ast.Constant):
        if isinstance(node.value, bool):
            yield ast.Constant(not node.value)
        elif isinstance(node.value, int):
            yield ast.Constant(node.value + 1)
        elif isinstance(node.value, float):
            yield ast.Constant(node.value * 2 or 1.0)


def swap(node: ast.AST, around: Surroundings) -> Iterator[ast.AST]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, _ORDERED):
        yield _with(node, left=node.right, right=node.left)
    elif isinstance(node, ast.Call) and not any(isinstance(argument, ast.Starred) for argument in node.args):
        for i in _alike_arguments(node, around):
            yield _with(node, args=[*node.args[:i], node.args[i + 1], node.args[i], *node.args[i + 2 :]])


def _alike_arguments(call: ast.Call, around: Surroundings) -> list[int]:
    """The positions of arguments that have the type of the next."""
    if isinstance(call.func, ast.Attribute):
        positions = {"where": [1], "cond": [1], "movedim": [1], "complex": [0], "Div": [0]}.get(call.func.attr, [])
    elif isinstance(call.func, ast.Name) and (callee := around.functions.get(call.func.id)):
        types = [parameter.annotation and ast.dump(parameter.annotation) for parameter in callee.args.args]
        positions = [i for i, (a, b) in enumerate(itertools.pairwise(types)) if a and a == b]
    else:
        positions = []
    return [i for i in positions if i + 1 < len(call.args)]


def negation(node: ast.AST, _: Surroundings) -> Iterator[ast.AST]:
    if isinstance(node, ast.If | ast.IfExp):
        yield _with(node, test=ast.UnaryOp(ast.Not(), node.test))
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert):
        yield node.operand


def drop(node: ast.AST, around: Surroundings) -> Iterator[ast.AST]:
    """A check, a special case, one of several conditions, or a step that changes a variable which has a value."""
    if around.function is None:
        return
    if isinstance(node, ast.If) and not node.orelse:
        yield _with(node, test=ast.Constant(False))
    elif isinstance(node, ast.BoolOp):
        for i in range(len(node.values)):
            rest = node.values[:i] + node.values[i + 1 :]
            yield _with(node, values=rest) if len(rest) > 1 else rest[0]
    elif _binds_no_new_name(node):
        yield ast.Pass()


def _binds_no_new_name(node: ast.AST) -> bool:
    if isinstance(node, ast.Assign):
        return _names(node.targets[0], ast.Store) <= _names(node.value, ast.Load)
    return isinstance(node, ast.AugAssign) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, context)}


def sibling(node: ast.AST, _: Surroundings) -> Iterator[ast.AST]:
    if isinstance(node, ast.Attribute) and node.attr in _SIBLINGS and isinstance(node.ctx, ast.Load):
        yield _with(node, attr=_SIBLINGS[node.attr])
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in _SIBLINGS:
        yield ast.Constant(_SIBLINGS[node.value])
    elif isinstance(node, ast.Name) and node.id in _SIBLING_NAMES:
        other = _SIBLINGS[node.id]
        # The module may not have imported the other promotion.
        yield ast.parse(f"__import__('atenforge.ops').ops.{other}" if other.isupper() else other, mode="eval").body


def narrowing(node: ast.AST, _: Surroundings) -> Iterator[ast.AST]:
    if isinstance(node, ast.Attribute) and node.attr in _NARROWER:
        yield _with(node, attr=_NARROWER[node.attr])
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "opmath":
        yield node.args[0]


KINDS: tuple[Callable[[ast.AST, Surroundings], Iterator[ast.AST]], ...] = (
    comparison,
    arithmetic,
    constant,
    swap,
    negation,
    drop,
    sibling,
    narrowing,
)
