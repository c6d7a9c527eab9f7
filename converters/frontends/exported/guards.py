"""The conditions on sizes under which torch.export captured a program, made checks of the file.

A program holds them in three places: the ranges of its symbols; the guards of its shape environment, which know their
source lines but are not saved; and the same guards as Python text, which is saved. All three are checked. A range that
starts at 2 is torch's convention for any dynamic dim, and torch itself runs such a program at 0 and 1.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram

from atenforge.converters.engine import scalars
from atenforge.converters.engine.checks import Checks
from atenforge.converters.engine.symbols import Symbols
from atenforge.converters.engine.torch_internals import guards_as_text, input_paths, shape_guards
from atenforge.converters.engine.variables import Variable
from atenforge.converters.errors import ExportError
from atenforge.ops import Builder, Sym, UnsupportedError

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.And: operator.and_,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Div: operator.truediv,
    ast.Eq: operator.eq,
    ast.FloorDiv: operator.floordiv,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Mod: operator.mod,
    ast.Mult: operator.mul,
    ast.Not: operator.not_,
    ast.NotEq: operator.ne,
    ast.Or: operator.or_,
    ast.Pow: operator.pow,
    ast.Sub: operator.sub,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (float, int, max, min, round)},
    "abs": operator.abs,
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "floor", "log2", "sqrt", "trunc")},
    **{f"torch.{name}": getattr(torch, name) for name in ("sym_float", "sym_int", "sym_max", "sym_min")},
    "torch._sym_sqrt": math.sqrt,
}
_DIM = re.compile(r"L(?P<path>.*)\.(?:size\(\)|shape)\[(?P<axis>\d+)\]")


def enforce(program: ExportedProgram, inputs: Sequence[Any], symbols: Symbols, checks: Checks) -> None:
    """`inputs` are the values of the user's flattened arguments."""
    g = symbols.g
    examples = [node.meta.get("val") for node in program.graph.nodes if node.op == "placeholder"]
    by_path = {_flat(path): x for paths, x in zip(input_paths(program), inputs, strict=True) for path in paths}

    def require(evaluate: Callable[[], Any], message: str) -> None:
        try:
            condition = evaluate()
            if condition is None:
                raise UnsupportedError("it uses a size that no input has")
            checks.require(condition, message)
        except UnsupportedError as error:
            raise ExportError(f"{message}, and ONNX can't check that ({error}): fix these sizes") from None

    guards = list(shape_guards(examples))
    for formula, place in guards:
        if place:
            message = f"These sizes take another path at {place} than the exported ones"
            require(functools.partial(symbols.scalar, formula), message)
    for text in guards_as_text(program):
        # The file's inputs are dense, whatever the strides of the example were.
        if not re.search(r"\.(stride|storage_offset)\(\)", text):
            readable = re.sub(r"L\['(\w+)'\]", r"\1", text).replace(".size()", ".shape")
            require(functools.partial(_evaluate_text, g, text, by_path), f"The program was captured for {readable}")
    for symbol, bounds in program.range_constraints.items():
        if isinstance(size := symbols.scalar(symbol), Sym):
            name = " and ".join(size.sources())
            if bounds.lower > 2:
                checks.require(size >= int(bounds.lower), f"The program was captured for {name} from {bounds.lower}")
            if bounds.upper.is_Integer:
                checks.require(size <= int(bounds.upper), f"The program was captured for {name} up to {bounds.upper}")
    for formula, _ in guards:
        require(functools.partial(symbols.scalar, formula), f"The program was captured for sizes with {formula}")


def _flat(path: str) -> str:
    """`rest_0` for both `['rest'][0]` and `['rest_0']`, as torch spells a variadic argument either way."""
    return "_".join(re.findall(r"\w+", path))


def _evaluate_text(g: Builder, text: str, inputs: Mapping[str, Any]) -> Any:
    """The text comes from a file, so it is interpreted here and never run."""

    def apply(function: Callable[..., Any], operands: Sequence[ast.expr]) -> Any:
        values = [*map(evaluate, operands)]
        if function in (max, min, operator.and_, operator.or_):
            return functools.reduce(lambda a, b: scalars.apply(g, function, [a, b]), values)
        return scalars.apply(g, function, values)

    def evaluate(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value):
                return value
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], [left, right])
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], [operand])
            case ast.BoolOp(op, operands):
                return apply(_OPERATORS[type(op)], operands)
            case ast.Call(function, operands, []) if ast.unparse(function) in _FUNCTIONS:
                return apply(_FUNCTIONS[ast.unparse(function)], operands)
        source = ast.unparse(node)
        if (dim := _DIM.fullmatch(source)) and isinstance(x := inputs.get(_flat(dim["path"])), Variable):
            return x.read().shape[int(dim["axis"])]
        if isinstance(number := inputs.get(_flat(source.removeprefix("L"))), int | float | Sym):
            return number
        raise UnsupportedError(f"{source} is not understood")

    try:
        return evaluate(ast.parse(text, mode="eval").body)
    except SyntaxError:
        raise UnsupportedError("it is not an expression") from None
