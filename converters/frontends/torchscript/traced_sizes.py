"""Tracing records `x.size(0) // 2` as ops on 0-d tensors. Their results stay constants, or formulas of sizes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.converters.engine import schemas
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.torchscript.evaluator import Evaluator, by_name
from atenforge.converters.frontends.torchscript.handlers import handles
from atenforge.converters.frontends.torchscript.ir import Node
from atenforge.converters.frontends.torchscript.tensors import fresh, number_to_tensor
from atenforge.ops import Dim, Number, Sym, aten, known, same


def _divide(a: Dim, b: Dim, rounding: str | None = "floor") -> Dim | None:
    floors = rounding == "floor" or (rounding == "trunc" and known(a >= 0) and known(b >= 0))
    return a // b if floors and not same(b, 0) else None


_FORMULAS: dict[str, Callable[..., Dim | None]] = {
    "add": lambda a, b, alpha: a + b * alpha,
    "sub": lambda a, b, alpha: a - b * alpha,
    "rsub": lambda a, b, alpha: b - a * alpha,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "div": lambda a, b, rounding=None: _divide(a, b, rounding),
    "floor_divide": _divide,
    "remainder": lambda a, b: None if same(b, 0) else a % b,
}


@handles(
    """aten::add.Scalar aten::add.Tensor aten::add_.Tensor aten::ceil aten::div.Scalar aten::div.Tensor
    aten::div.Tensor_mode aten::floor aten::floor_divide aten::floor_divide_.Tensor aten::mul.Scalar aten::mul.Tensor
    aten::mul_.Tensor aten::neg aten::pow.Tensor_Scalar aten::reciprocal aten::remainder.Scalar aten::remainder.Tensor
    aten::rsub.Scalar aten::sub.Scalar aten::sub.Tensor aten::sub_.Tensor"""
)
def arithmetic(ev: Evaluator, node: Node, *inputs: Any) -> Any:
    if any(isinstance(x, Variable) and (x.cell.value.rank or ev.memory.is_stale(x)) for x in inputs):
        return NotImplemented
    result = _constant(ev, node, inputs) or _formula(ev, node, inputs)
    if result is None:
        return NotImplemented
    return ev.call(aten.copy_.default, inputs[0], result) if node.kind.endswith("_") else result


def _constant(ev: Evaluator, node: Node, inputs: tuple[Any, ...]) -> Variable | None:
    if any(isinstance(x, Sym | Number) or (isinstance(x, Variable) and x.read().constant is None) for x in inputs):
        return None
    assert node.op
    values = [torch.clone(x.read().constant) if isinstance(x, Variable) else x for x in inputs]  # type: ignore[arg-type]
    args, kwargs = schemas.split(node.op, by_name(node.op, values))
    return fresh(ev, ev.g.constant(node.op(*args, **kwargs)))


def _formula(ev: Evaluator, node: Node, inputs: tuple[Any, ...]) -> Variable | None:
    operands = [_size_in(ev, x) if isinstance(x, Variable) else x for x in inputs]
    formula = _FORMULAS.get(node.kind.removeprefix("aten::").removesuffix("_"))
    if formula is None or not all(type(x) in (int, Sym, str) for x in operands):
        return None
    size = formula(*operands)
    return None if size is None else number_to_tensor(ev, node, size)


def _size_in(ev: Evaluator, x: Variable) -> Dim | None:
    value = x.read()
    if value.constant is not None and value.dtype == torch.int64:
        return int(value.constant)
    return ev.sizes_held.get(value)
