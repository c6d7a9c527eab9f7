"""Lets ONNX Runtime's CPU provider run a file for a GPU, which has bfloat16 kernels that the CPU lacks.

Each such node is computed in float32 and rounded to bfloat16, as the GPU's kernel does.
"""

from __future__ import annotations

import onnx_ir as ir
import torch

from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.targets import Target
from atenforge.ops.runtimes.choice import parse_target

_NARROW, _WIDE = ir.DataType.BFLOAT16, ir.DataType.FLOAT


def for_the_cpu(model: ir.Model) -> ir.Model:
    """The model itself if the CPU has all its bfloat16 kernels, or else a copy that shares its weights."""
    nodes = [node for node in model.graph.all_nodes() if any(_is_narrow(x) for x in node.inputs)]
    if not nodes:
        return model
    try:
        cpu = parse_target("onnxruntime", model.opset_imports[""])
    except ValueError:  # The runtime will say that it can't load this opset.
        return model
    if not any(_lacks_kernel(cpu, node) for node in nodes):
        return model
    model = model.clone()
    for position, node in enumerate(list(model.graph.all_nodes())):
        if _lacks_kernel(cpu, node):
            _widen(node, f"widened {position}")
    return model


def _is_narrow(x: ir.Value | None) -> bool:
    return x is not None and x.dtype == _NARROW


def _lacks_kernel(cpu: Target, node: ir.Node) -> bool:
    if node.domain or node.op_type in ("If", "Loop", "Scan"):
        return False
    try:
        signature = cpu.signature(node.op_type)
    except UnsupportedError:
        return False
    parameters = (signature.input(i) for i, x in enumerate(node.inputs) if _is_narrow(x))
    return any(torch.bfloat16 not in signature.dtypes[parameter] for parameter in parameters)


def _widen(node: ir.Node, prefix: str) -> None:
    for i, x in enumerate(node.inputs):
        if x is not None and _is_narrow(x):
            cast = _cast(x, _WIDE, f"{prefix} input {i}")
            node.prepend(cast)
            node.replace_input_with(i, cast.outputs[0])
    for i, wide in enumerate(node.outputs):
        if _is_narrow(wide):
            cast = _cast(None, _NARROW, wide.name)
            cast.outputs[0].shape = wide.shape
            wide.replace_all_uses_with(cast.outputs[0], replace_graph_outputs=True)
            wide.name, wide.type = f"{prefix} output {i}", ir.TensorType(_WIDE)
            cast.replace_input_with(0, wide)
            node.append(cast)


def _cast(x: ir.Value | None, dtype: ir.DataType, name: str | None) -> ir.Node:
    return ir.node("Cast", [x], {"to": int(dtype)}, outputs=[ir.Value(name=name, type=ir.TensorType(dtype))])
