"""The ops on tensors that only TorchScript has, or that it needs to behave otherwise than their lowerings."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.runs import Packed
from atenforge.converters.engine.control.values import scalar_kind
from atenforge.converters.engine.torch_internals import SCALAR_TYPES, find_overload
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.torchscript.evaluator import Evaluator
from atenforge.converters.frontends.torchscript.handlers import handles
from atenforge.converters.frontends.torchscript.ir import Node
from atenforge.ops import Builder, Dim, Scalar, Sym, Tensor, UnsupportedError, aten, axis
from atenforge.ops.core.compounds import Compound, layout_of

_DTYPE_NUMBERS = {dtype: number for number, dtype in SCALAR_TYPES.items()}
# By their numbers in c10::Layout.
_LAYOUT_NUMBERS = {torch.strided: 0, torch.sparse_coo: 1, torch.sparse_csr: 2, torch.sparse_csc: 4}


def _query(names: str, function: Callable[..., Any]) -> None:
    """What writes can't change, so it may be asked of a stale tensor too."""
    handles(names)(lambda ev, node, x, *rest: function(x.read() if isinstance(x, Variable) else ev.g.tensor(x), *rest))


_query("aten::size aten::sym_size prim::shape", lambda x: list(x.shape))
_query("aten::size.int aten::sym_size.int", lambda x, dim: x.shape[axis(dim, x.rank)])
_query("aten::len.Tensor", lambda x: x.shape[0])
_query("aten::dim", lambda x: x.rank)
_query("aten::numel aten::sym_numel", lambda x: x.numel)
_query("aten::element_size prim::itemsize", lambda x: x.dtype.itemsize)
_query("aten::is_floating_point", lambda x: x.is_floating)
_query("aten::is_complex", lambda x: x.is_complex)
_query("prim::dtype", lambda x: _DTYPE_NUMBERS[x.dtype])
# The model is converted as it runs for inference on the CPU.
_query("prim::device", lambda x: torch.device("cpu"))
_query("prim::layout", lambda x: _LAYOUT_NUMBERS[layout_of(x)])
_query("prim::is_sparse", lambda x: layout_of(x) == torch.sparse_coo)
_query("prim::is_sparse_csr", lambda x: layout_of(x) == torch.sparse_csr)
_query("prim::is_quantized", lambda x: isinstance(x, Compound) and x.kind == "quantized")
_query("prim::is_cpu", lambda x: True)
_query(
    """prim::is_cuda prim::is_meta prim::is_mkldnn prim::is_mps prim::is_nested
    prim::is_xla prim::is_xpu prim::requires_grad""",
    lambda x: False,
)


def fresh(ev: Evaluator, x: Tensor) -> Variable:
    return Variable(x, ev.layouts.contiguous(x))


@handles("aten::is_contiguous")
def is_contiguous(ev: Evaluator, node: Node, x: Variable) -> bool:
    if x.example is None:
        raise UnsupportedError("the memory layout of its argument is not known")
    return x.example.is_contiguous()


@handles("aten::_shape_as_tensor")
def shape_as_tensor(ev: Evaluator, node: Node, x: Variable) -> Variable:
    return fresh(ev, ev.g.vector(x.read().shape))


@handles("prim::NumToTensor.*")
def number_to_tensor(ev: Evaluator, node: Node, value: Scalar) -> Variable:
    x = ev.g.tensor(value)
    if isinstance(value, Sym):
        ev.sizes_held[x] = value
    return fresh(ev, x)


def _scalar(ev: Evaluator, x: Variable | Scalar, dtype: torch.dtype | None = None) -> Scalar:
    """A traced graph holds Python's numbers as tensors, which torch hands over as numbers again."""
    ev.memory.require_fresh(x)
    value = (x.read() if isinstance(x, Variable) else ev.g.tensor(x)).to(dtype)
    return ev.sizes_held[value] if value in ev.sizes_held else ev.g.item(ev.g.reshape(value, []))


handles("aten::Int.Tensor aten::IntImplicit")(lambda ev, node, x: _scalar(ev, x, torch.int64))
handles("aten::Float.Tensor aten::FloatImplicit")(lambda ev, node, x: _scalar(ev, x, torch.float64))
handles("aten::Bool.Tensor aten::is_nonzero")(lambda ev, node, x: _scalar(ev, x, torch.bool))
handles("aten::ScalarImplicit aten::item")(lambda ev, node, x: _scalar(ev, x))


@handles("prim::tolist")
def to_list(ev: Evaluator, node: Node, x: Variable, rank: int, element_type: int) -> Any:
    def nested(x: Tensor) -> Any:
        if x.rank == 0:
            return ev.g.item(x)
        if x.rank == 1 and not x.is_static:
            return [Packed.of_rows(x, of_scalars=True)]
        if x.constant is not None:
            return x.constant.tolist()
        return [nested(ev.g.select(x, 0, i)) for i in range(operator.index(x.shape[0]))]

    ev.memory.require_fresh(x)
    value = x.read()
    exact = value.dtype == torch.bool or value.is_complex
    return nested(value if exact else value.to(torch.float64 if value.is_floating else torch.int64))


@handles("aten::tensor.* aten::as_tensor.*")
def tensor(ev: Evaluator, node: Node, data: Any, dtype: int | None, *about_memory: Any) -> Variable:
    if isinstance(data, Variable):
        return to_dtype(ev, node, data, dtype)
    element = node.input_types()[0]
    while element.contained:
        element = element.contained[0]
    real = torch.get_default_dtype()
    defaults = {"Bool": torch.bool, "Int": torch.int64, "Float": real, "Complex": real.to_complex()}
    if element.kind not in defaults:
        raise UnsupportedError(f"it makes a tensor from values of type {element.text}")
    return fresh(ev, _from_nested(ev.g, data, defaults[element.kind] if dtype is None else SCALAR_TYPES[dtype]))


def _from_nested(g: Builder, data: Any, dtype: torch.dtype) -> Tensor:
    if scalar_kind(data) or all(isinstance(x, int | float | complex) for x in data):
        return g.tensor(data, dtype)
    if runs.has_run(data):
        return runs.pack(g, data).stacked().to(dtype)
    return g.stack([_from_nested(g, x, dtype) for x in data], 0)


@handles("aten::to.prim_dtype")
def to_dtype(
    ev: Evaluator, node: Node, x: Variable, dtype: int | None, non_blocking: bool = False, copy: bool = False
) -> Variable:
    unchanged = dtype is None or SCALAR_TYPES[dtype] == x.read().dtype
    return x if unchanged and not copy else ev.call(aten._to_copy.default, x, dtype=dtype)


handles("aten::to.prim_Device")(lambda ev, node, x, device, *rest: to_dtype(ev, node, x, *rest))
handles("aten::to.prim_other aten::cpu aten::cuda")(lambda ev, node, x, *rest: to_dtype(ev, node, x, None, *rest))
handles("prim::data")(lambda ev, node, x: ev.call(aten.detach.default, x))
handles("prim::abs")(lambda ev, node, x: ev.call(aten.abs.default, x))
handles("aten::copy_.Tensor")(lambda ev, node, x, source: ev.call(aten.copy_.default, x, source))
handles("aten::copy_.int aten::copy_.float")(lambda ev, node, x, value: ev.call(aten.fill_.Scalar, x, value))
handles("aten::requires_grad_")(lambda ev, node, x, flag: x)


@handles("aten::cat aten::concat aten::concatenate aten::stack")
def join(ev: Evaluator, node: Node, items: list[Any], dim: Dim) -> Any:
    if not runs.has_run(items):
        return NotImplemented
    ev.memory.require_fresh(items)
    whole, dim = runs.pack(ev.g, items), operator.index(dim)
    if node.kind == "aten::stack":
        return fresh(ev, ev.g.movedim(whole.stacked(), 0, dim))
    return fresh(ev, whole.concatenated(dim))


def _same_as(name: str, other: str) -> None:
    handles(f"aten::{name}")(lambda ev, node, *inputs: ev.call(find_overload(f"aten::{other}"), *inputs))


_same_as("_index_put_impl_.hacked_twin", "_index_put_impl_")
_same_as("_unsafe_index.Tensor_hacked_twin", "index.Tensor")
_same_as("index.Tensor_hacked_twin", "index.Tensor")
_same_as("index_put.hacked_twin", "index_put")
_same_as("index_put_.hacked_twin", "index_put_")
_same_as("split", "split_with_sizes")
for _view in ("matrix_H", "mH", "mT", "numpy_T"):
    _same_as(f"{_view}.a", _view)
