"""Writes the installed WebGPU plug-in's kernel table to the folder where its target reads it.

A plug-in does not list its kernels. So a model of one node is loaded for each op, schema version and dtype, and the
runtime is asked which provider got the node. The first type parameter is varied first, and then each other one alone.
"""

from __future__ import annotations

import importlib.metadata
import json
import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")

import onnx
import onnxruntime
import onnxruntime_ep_webgpu as plugin
from onnx import TensorProto, helper
from onnx.defs import OpSchema

FORMAT_VERSION = 1
FOLDER = "ops/runtimes/webgpu/kernels"
OLDEST_OPSET = 11
DTYPES = "float int64 bool float16 bfloat16 double int8 int16 int32 uint8 uint16 uint32 uint64 int4 uint4".split()

_WINDOW = {"kernel_shape": [1, 1]}
_BRANCH = helper.make_graph(
    [helper.make_node("Constant", [], ["value"], value=helper.make_tensor("", TensorProto.FLOAT, [], [0.0]))],
    "branch",
    [],
    [helper.make_tensor_value_info("value", TensorProto.FLOAT, None)],
)
# What an op can't be loaded without.
_ATTRIBUTES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool", "MaxUnpool"), _WINDOW),
    **{op: {"blocksize": 1} for op in ("DepthToSpace", "SpaceToDepth")},
    **{op: {"hidden_size": 1} for op in ("GRU", "LSTM", "RNN")},
    "BitShift": {"direction": "LEFT"},
    "Concat": {"axis": 0},
    "Einsum": {"equation": "i->i"},
    "GroupNormalization": {"num_groups": 1},
    "If": {"then_branch": _BRANCH, "else_branch": _BRANCH},
    "LRN": {"size": 1},
    "Mod": {"fmod": 1},
}
_RANKS = dict.fromkeys(("AveragePool", "Conv", "ConvTranspose", "GridSample", "MaxPool"), 4)
# The optional inputs that an op needs, by its count of inputs.
_INPUT_COUNTS = {"Resize": 3, "Split": 2}
# The type parameter of an op's result, where an attribute chooses it.
_CHOSEN = {"Cast": "T2"}

Binding = dict[str, str]
Row = tuple[int, int, dict[str, str]]


class Prober:
    def __init__(self) -> None:
        onnxruntime.set_default_logger_severity(4)
        onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = 1
        self._options.log_severity_level = 4
        self._options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        device = next(device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name())
        self._options.add_provider_for_devices([device], {})
        # It raises if there is no adapter, and while it lives the others share its device.
        self._first = self._load(_one_node(onnx.defs.get_schema("Abs", 13), {"T": "float"}))

    def takes(self, schema: OpSchema, binding: Binding) -> bool:
        try:
            session = self._load(_one_node(schema, binding))
        except Exception:  # No provider has the kernel.
            return False
        return {part.ep_name for part in session.get_provider_graph_assignment_info()} == {plugin.get_ep_name()}

    def _load(self, model: onnx.ModelProto) -> Any:
        return onnxruntime.InferenceSession(model.SerializeToString(), self._options, enable_fallback=False)


def kernel_table(prober: Prober) -> dict[str, list[Row]]:
    """For each op, rows of (first schema version, last schema version, dtypes by type parameter)."""
    table: dict[str, list[Row]] = {}
    opsets = range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1)
    for op in sorted({schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}):
        schemas = (onnx.defs.get_schema(op, opset) for opset in opsets if onnx.defs.has(op, opset))
        for version, schema in {schema.since_version: schema for schema in schemas}.items():
            if dtypes := _dtypes_taken(prober, schema):
                table.setdefault(op, []).append((version, version, dtypes))
    return table


def _dtypes_taken(prober: Prober, schema: OpSchema) -> dict[str, str]:
    used = [formal.type_str for formal in _inputs(schema)] + [_CHOSEN.get(schema.name)]
    allowed = {
        c.type_param_str: [name for name in DTYPES if f"tensor({name})" in c.allowed_type_strs]
        for c in schema.type_constraints
        if c.type_param_str in used
    }
    if not allowed or not all(allowed.values()):
        return {}
    first, *others = sorted(allowed, key=used.index)
    usual = {parameter: names[0] for parameter, names in allowed.items()}
    taken = {first: [name for name in allowed[first] if prober.takes(schema, usual | {first: name})]}
    if not taken[first]:
        return {}
    usual[first] = taken[first][0]
    for other in others:
        taken[other] = [name for name in allowed[other] if prober.takes(schema, usual | {other: name})]
    return {parameter: " ".join(sorted(taken[parameter])) for parameter in sorted(taken)}


def _inputs(schema: OpSchema) -> list[OpSchema.FormalParameter]:
    return list(schema.inputs[: _INPUT_COUNTS.get(schema.name, schema.min_input)])


def _one_node(schema: OpSchema, binding: Binding) -> onnx.ModelProto:
    def element_type(parameter: str) -> int:
        name = binding.get(parameter) or parameter.removeprefix("tensor(").removesuffix(")")
        return TensorProto.DataType.Value(name.upper())

    op = schema.name
    shape = [None] * _RANKS[op] if op in _RANKS else None
    inputs = [
        helper.make_tensor_value_info(f"x{i}", element_type(formal.type_str), shape)
        for i, formal in enumerate(_inputs(schema))
    ]
    outputs = [helper.make_empty_tensor_value_info(f"y{i}") for i in range(max(schema.min_output, 1))]
    attributes = {"to": element_type(_CHOSEN[op])} if op in _CHOSEN else _ATTRIBUTES.get(op, {})
    if "axes" in schema.attributes and schema.attributes["axes"].required:
        attributes = {"axes": [0]}
    node = helper.make_node(op, [x.name for x in inputs], [y.name for y in outputs], **attributes)
    opset = helper.make_opsetid("", max(schema.since_version, OLDEST_OPSET))
    return helper.make_model(helper.make_graph([node], op, inputs, outputs), opset_imports=[opset], ir_version=10)


def main() -> None:
    version = ".".join(importlib.metadata.version("onnxruntime-ep-webgpu").split(".")[:2])
    rows = ",\n".join(f"{json.dumps(op)}: {json.dumps(kernels)}" for op, kernels in kernel_table(Prober()).items())
    path = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."), FOLDER, f"webgpu-{version}.json")
    path.write_text(f'{{"version": {FORMAT_VERSION}, "kernels": {{\n{rows}\n}}}}\n')
    print(path)


if __name__ == "__main__":
    main()
