"""The `g` and the values that a `symbolic` function is handed, with the methods that such functions use."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor

from atenforge.converters.dropin.custom_ops.fragments import Fragment
from atenforge.converters.engine.torch_internals import pytree
from atenforge.ops import Builder, Like, Number, Sym, Tensor, UnsupportedError
from atenforge.ops.core.dtypes import ONNX_TYPES, TORCH_TYPES
from atenforge.ops.core.inference import op_set

_ATTRIBUTE = re.compile(r"(?P<name>.+)_(?P<kind>[ifst])")
_ATTRIBUTE_TYPES = {"i": (int, "INT"), "f": (float, "FLOAT"), "s": (str, "STRING"), "t": (TorchTensor, "TENSOR")}
# In these the legacy exporter gives a constant number the dtype of the tensor beside it, and symbolics rely on that.
_PROMOTING = op_set("Add Sub Mul Div Mod Pow Max Min Clip Equal Greater GreaterOrEqual Less LessOrEqual")


@dataclasses.dataclass(frozen=True)
class TensorType:
    """Stands for `torch.TensorType`, whose method names it keeps."""

    element: torch.dtype | None
    shape: Sequence[Any] | None

    def dtype(self) -> torch.dtype | None:
        return self.element

    def scalarType(self) -> str | None:
        if self.element is None:
            return None
        return torch.empty((), dtype=self.element).type().removeprefix("torch.").removesuffix("Tensor")

    def dim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def varyingSizes(self) -> list[int | None] | None:
        return None if self.shape is None else [size if isinstance(size, int) else None for size in self.shape]

    def sizes(self) -> list[int | None] | None:
        sizes = self.varyingSizes()
        return None if sizes is None or None in sizes else sizes

    def with_dtype(self, dtype: torch.dtype) -> TensorType:
        return TensorType(dtype, self.shape)

    def with_sizes(self, sizes: Sequence[int | None] | None) -> TensorType:
        return TensorType(self.element, sizes)

    def isSubtypeOf(self, other: Any) -> bool:
        return str(other) == "Tensor"


@dataclasses.dataclass(eq=False)
class Value:
    """Stands for `torch.Value`."""

    fragment: Fragment
    value: ir.Value
    constant: torch.Tensor | None = None

    def type(self) -> TensorType:
        if self.value.type is None:
            self.fragment.infer_types()
        dtype, shape = self.value.dtype, self.value.shape
        return TensorType(None if dtype is None else TORCH_TYPES.get(dtype), None if shape is None else list(shape))

    def setType(self, kind: TensorType) -> Value:
        if (dtype := kind.dtype()) is not None:
            self.value.dtype = ir.DataType(ONNX_TYPES[dtype])
        shape = kind.shape if isinstance(kind, TensorType) else kind.varyingSizes()
        self.value.shape = None if shape is None else ir.Shape(shape)
        return self


class SymbolicGraph:
    def __init__(self, g: Builder) -> None:
        self.opset = g.opset
        self._g, self._fragment = g, Fragment(g)

    def op(self, name: str, /, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """One node. Each attribute's name ends in its type: `axis_i`, `alpha_f`, `mode_s` or `value_t`."""
        domain, _, op = name.rpartition("::")
        domain = "" if domain in ("onnx", "ai.onnx") else domain
        values = [None if x is None else self._value(x) for x in inputs]
        if not domain and op in _PROMOTING:
            values = self._promoted(values)
        given = [_attribute(key, value) for key, value in attributes.items() if value is not None]
        node = ir.Node(domain, op, [x.value if x else None for x in values], given, num_outputs=outputs)
        self._fragment.add([node])
        constant = attributes.get("value_t") if (domain, op) == ("", "Constant") else None
        results = tuple(Value(self._fragment, value, constant) for value in node.outputs)
        return results[0] if outputs == 1 else results

    def call(self, symbolic: Callable[..., Any], arguments: Any, in_torch: Callable[[], Sequence[Like]]) -> Any:
        """What `symbolic(g, *arguments)` returns, with the builder's tensors in place of values."""
        result = symbolic(self, *pytree.tree_map_only((Tensor, Sym, Number), self._value, arguments))
        leaves, structure = pytree.tree_flatten(result)
        if not leaves or not all(isinstance(leaf, Value) for leaf in leaves):
            raise UnsupportedError(f"its symbolic function must return what `g.op` gives, not {result!r}")
        return pytree.tree_unflatten(self._fragment.splice([leaf.value for leaf in leaves], in_torch), structure)

    def _value(self, x: Any) -> Value:
        if isinstance(x, Value):
            return x
        if isinstance(x, Tensor | Sym | Number):
            tensor = self._g.tensor(x)
            return Value(self._fragment, self._fragment.input(tensor), tensor.constant)
        constant: Value = self.op("Constant", value_t=torch.as_tensor(x))
        return constant

    def _promoted(self, values: list[Value | None]) -> list[Value | None]:
        numbers = {x: x.constant for x in values if x and x.constant is not None and x.constant.ndim == 0}
        dtype = next((x.type().dtype() for x in values if x and x not in numbers), None)
        if dtype is None:
            return values
        cast = {
            x: number for x, number in numbers.items() if number.dtype != dtype and torch.can_cast(number.dtype, dtype)
        }
        return [self._value(cast[x].to(dtype)) if x in cast else x for x in values]


def _attribute(key: str, value: Any) -> ir.Attr:
    if (match := _ATTRIBUTE.fullmatch(key)) is None:
        raise UnsupportedError(f"the attribute {key} needs its type at the end of its name: _i, _f, _s or _t")
    if isinstance(value, Value):
        if value.constant is None:
            raise UnsupportedError(f"the attribute {key} can't depend on the run")
        value = value.constant
    if isinstance(value, torch.Tensor) and match["kind"] != "t":
        value = value.tolist()
    convert, kind = _ATTRIBUTE_TYPES[match["kind"]]
    if isinstance(value, list | tuple):
        return ir.Attr(match["name"], ir.AttributeType[f"{kind}S"], [*map(convert, value)])
    return ir.Attr(match["name"], ir.AttributeType[kind], convert(value))
