"""Writes users' own ONNX nodes, which the builder knows only as one call, into the finished model."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes import common


def inline(model: ir.Model, functions: Sequence[onnx.FunctionProto]) -> None:
    for function in map(ir.serde.deserialize_function, functions):
        model.functions[function.identifier()] = function
    ir.passes.Sequential(
        common.RemoveUnusedFunctionsPass(),
        common.InlinePass(),
        common.RemoveUnusedNodesPass(),  # Also optional outputs, which a runtime would compute.
        common.RemoveUnusedOpsetsPass(),
        common.NameFixPass(),
    )(model)
