"""Writes the ONNX ops that the installed OpenVINO converts to the folder where its target reads them.

OpenVINO publishes no such table, so its front end is given a graph of one node for each op. It words its error
differently for an op that it does not know than for a node that it finds wrong.
"""

from __future__ import annotations

import io
import json
import os
import sys
from pathlib import Path
from typing import Any

import onnx
import onnx.defs
from onnx import TensorProto, helper

FORMAT_VERSION = 1
FOLDER = "ops/runtimes/openvino/kernels"
# A node of these is not valid without a graph in it. conformance/limitations/openvino_test.py runs both.
_CONTROL_FLOW = ("If", "Loop")


def _one_node(schema: onnx.defs.OpSchema) -> bytes:
    names = [formal.name for formal in schema.inputs[: schema.min_input]]
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    node = helper.make_node(schema.name, names, ["result"])
    graph = helper.make_graph([node], "probe", inputs, [helper.make_empty_tensor_value_info("result")])
    opset = helper.make_opsetid("", schema.since_version)
    return bytes(helper.make_model(graph, opset_imports=[opset], ir_version=10).SerializeToString())


def _is_known(core: Any, schema: onnx.defs.OpSchema) -> bool:
    try:
        core.read_model(io.BytesIO(_one_node(schema)))
    except RuntimeError as error:
        return "No conversion rule found" not in str(error)
    return True


def converted_ops(core: Any) -> list[str]:
    """Each is asked for in its newest form: the front end takes a later form of an op for the last that it knows."""
    schemas = [schema for schema in onnx.defs.get_all_schemas() if not schema.domain]
    simple = [s for s in schemas if all(a.type != onnx.AttributeProto.GRAPH for a in s.attributes.values())]
    return sorted([*_CONTROL_FLOW, *(schema.name for schema in simple if _is_known(core, schema))])


def main() -> None:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    version = ".".join(openvino.__version__.split(".")[:2])
    table = {"version": FORMAT_VERSION, "onnx": onnx.__version__, "ops": converted_ops(openvino.Core())}
    path = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."), FOLDER, f"openvino-{version}.json")
    path.write_text(json.dumps(table, indent=0) + "\n")
    print(path)


if __name__ == "__main__":
    main()
