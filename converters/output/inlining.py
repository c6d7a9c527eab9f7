"""Writes users' own ONNX nodes, which the builder knows only as one call, into the finished model."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes import common


def inline(model: ir.Model, functions: Sequence[onnx.FunctionProto]) -> None:
    for function in map(ir.serde.deserialize_function, functions):
        model.functions[function.identifier()] = function
    for graph_pass in (common.RemoveUnusedFunctionsPass, common.InlinePass, common.RemoveUnusedOpsetsPass):
        graph_pass()(model)
    common.NameFixPass()(model)
