"""OpenVINO on the CPU."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from atenforge.conformance.devices.raw import RawTensor, Run

# By ONNX's element types.
_TYPE_NAMES = {
    1: "f32",
    10: "f16",
    11: "f64",
    16: "bf16",
    9: "boolean",
    2: "u8",
    3: "i8",
    4: "u16",
    5: "i16",
    6: "i32",
    7: "i64",
    12: "u32",
    13: "u64",
}
# Left alone, it computes float32 in bfloat16 on processors that have that.
_CONFIG = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}


@functools.cache
def _openvino() -> tuple[Any, Any]:
    # Importing it sends a usage event. Older versions ignore the variable, but all do without the package.
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino, openvino.Core()


def load(model: bytes) -> Run:
    import onnx

    openvino, core = _openvino()
    types = {number: getattr(openvino.Type, name) for number, name in _TYPE_NAMES.items()}
    compiled = core.compile_model(core.read_model(io.BytesIO(model)), "CPU", _CONFIG)
    request = compiled.create_infer_request()
    names = [declared.name for declared in onnx.load_from_string(model).graph.input]
    ports = {name: port for port in compiled.inputs for name in port.get_names()}  # Unused inputs are dropped.

    def feed(element_type: int, shape: Sequence[int], data: bytes) -> Any:
        tensor = openvino.Tensor(types[element_type], openvino.Shape(shape))
        if data:
            tensor.data[...] = np.frombuffer(data, tensor.data.dtype).reshape(shape)
        return tensor

    def fetch(tensor: Any) -> RawTensor:
        element_type = next(number for number, kind in types.items() if kind == tensor.element_type)
        return element_type, list(tensor.shape), tensor.data.tobytes() if tensor.size else b""

    def run(inputs: Sequence[RawTensor]) -> tuple[list[RawTensor], list[str]]:
        for name, raw in zip(names, inputs, strict=True):
            if name in ports:
                request.set_tensor(ports[name], feed(*raw))
        request.infer(share_outputs=True)
        return [fetch(request.get_tensor(port)) for port in compiled.outputs], []

    return run
