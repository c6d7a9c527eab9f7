"""ONNX nodes that a user wrote, as one call in the builder's graph.

The builder needs every value's type, and a vendor's op has none that we could know. So only the results get types: from
ONNX's inference or the user's own word, and otherwise PyTorch's dtype and rank, with sizes that are read at run time.
The nodes are written as they are. No repair or backport touches them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor

from atenforge.converters.errors import first_line
from atenforge.converters.output.assembly import ORIGIN_KEYS
from atenforge.ops import Builder, Dim, Like, Tensor, UnsupportedError
from atenforge.ops.core.dtypes import ONNX_TYPES, TORCH_TYPES
from atenforge.ops.core.folding import FOLD_LIMIT

_DOMAIN = "atenforge.fragments"
# The opsets at which an op changed its meaning in a way that ONNX's checker can't see.
_REDEFINED = {"DFT": 20, "GridSample": 20, "GroupNormalization": 21, "RoiAlign": 16}
_REDEFINED |= dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), 13)


class Fragment:
    def __init__(self, g: Builder) -> None:
        self.g = g
        self._functions: list[onnx.FunctionProto] = []
        self._graph = ir.Graph([], [], nodes=[], name="fragment", opset_imports={"": g.opset})
        self._sources: dict[ir.Value, Tensor] = {}
        self._sizes: dict[str, Dim] = {}

    def input(self, x: Tensor, make: Callable[..., ir.Value] = ir.Value) -> ir.Value:
        x = self.g.pack(x) if x.is_complex else x
        shape = ir.Shape([size if isinstance(size, int) else self._name(size) for size in x.shape])
        kind = ir.TensorType(ir.DataType(ONNX_TYPES[x.dtype]))
        value = make(name=f"input_{len(self._sources)}", type=kind, shape=shape)
        self._sources[value] = x
        self._graph.inputs.append(value)
        return value

    def constant(self, value: ir.Value) -> torch.Tensor | None:
        return self._sources[value].constant if value in self._sources else None

    def add(self, nodes: Iterable[ir.Node]) -> None:
        for node in nodes:
            if node.domain:
                self._import(node.domain, node.version or 1)
            elif node.version:
                self._require_same_meaning(node.op_type, node.version)
            node.metadata_props.update(
                {key: text for key, text in zip(ORIGIN_KEYS, self.g.origin, strict=True) if text}
            )
            self._graph.append(node)

    def define(self, functions: Iterable[onnx.FunctionProto]) -> None:
        """Functions that its nodes call. They are written out too, so their nodes must hold at the target's opset."""
        for function in functions:
            for entry in function.opset_import:
                if entry.domain:
                    self._import(entry.domain, entry.version)
                    continue
                for node in ir.serde.deserialize_function(function).all_nodes():
                    self._require_same_meaning(node.op_type, entry.version)
                entry.version = self.g.opset
            self._functions.append(function)

    def infer_types(self) -> None:
        """Also refuses a standard op that is misused, or that the target's opset lacks."""
        model = ir.to_proto(ir.Model(self._graph, ir_version=10))
        model.functions.extend(self._functions)
        for value in self._sources:
            if (known := self.constant(value)) is not None and known.numel() <= FOLD_LIMIT:
                model.graph.initializer.append(ir.to_proto(TorchTensor(known, value.name)))
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = model.ir_version, dict(self._graph.opset_imports)
        try:
            for node in (node for part in (model.graph, *model.functions) for node in part.node):
                if not node.domain and onnx.defs.has(node.op_type) and not _has_body(node):
                    onnx.checker.check_node(node, context)
            inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise UnsupportedError(
                f"its ONNX nodes are not valid at opset {self.g.opset}: {first_line(error)}"
            ) from None
        types = {info.name: info for info in inferred.graph.value_info}
        for value in (value for node in self._graph for value in node.outputs if value.name in types):
            ir.serde.deserialize_value_info_proto(types[value.name or ""], value)

    def splice(self, results: Sequence[ir.Value], in_torch: Callable[[], Sequence[Like]]) -> list[Tensor]:
        """The results, in the builder's graph. `in_torch` is asked only if a type is still missing."""
        self.infer_types()
        outs = [self._like(value) for value in results]
        if None in outs:
            if len(expected := in_torch()) != len(outs):
                raise UnsupportedError(f"its ONNX nodes give {len(outs)} results, but PyTorch {len(expected)}")
            outs = [ours or theirs for ours, theirs in zip(outs, expected, strict=True)]
        # A function can't return its own input, or one value twice.
        for position, value in enumerate(results):
            if value.producer() is None or value in results[:position]:
                self.add([copy := ir.node("Identity", [value])])
                self._graph.outputs.append(copy.outputs[0])
            else:
                self._graph.outputs.append(value)
        name = f"Fragment{len(self.g.functions)}"
        self.g.functions += [
            ir.to_proto(ir.Function(_DOMAIN, name, graph=self._graph, attributes=())),
            *self._functions,
        ]
        return list(self.g.append(f"{_DOMAIN}::{name}", list(self._sources.values()), {}, [x for x in outs if x]))

    def _import(self, domain: str, version: int) -> None:
        self._graph.opset_imports[domain] = self.g.domains.setdefault(domain, version)

    def _require_same_meaning(self, op: str, opset: int) -> None:
        if op in _REDEFINED and (opset < _REDEFINED[op]) != (self.g.opset < _REDEFINED[op]):
            raise UnsupportedError(f"its {op} is that of opset {opset}, which differs at opset {self.g.opset}")

    def _name(self, size: Dim) -> str:
        name = next((name for name, known in self._sizes.items() if known is size), f"size_{len(self._sizes)}")
        self._sizes[name] = size
        return name

    def _like(self, value: ir.Value) -> Like | None:
        if value.dtype is None or value.shape is None:
            return None
        if not isinstance(value.type, ir.TensorType) or value.dtype not in TORCH_TYPES:
            raise UnsupportedError(f"its ONNX nodes give a {value.type}, which is no tensor of PyTorch's")
        shape = [size if isinstance(size, int) else self._sizes.get(size.value or "") for size in value.shape]
        return Like(TORCH_TYPES[value.dtype], shape)


def open_sized(results: Iterable[Any]) -> list[Like]:
    """The types of PyTorch's results. Their sizes may follow from the data, or be a placeholder's."""
    return [Like(x.dtype, [None] * x.ndim) for x in results if isinstance(x, torch.Tensor)]


def _has_body(node: onnx.NodeProto) -> bool:
    """The checker, given one node, would not find the outer values that a branch reads."""
    return any(attribute.HasField("g") for attribute in node.attribute)
