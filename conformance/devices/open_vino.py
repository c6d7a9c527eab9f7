"""OpenVINO on the CPU."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from numpy.typing import NDArray

from atenforge.conformance.devices.interface import Device
from atenforge.conformance.devices.raw import element_type_of, to_array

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
_CONFIG = {
    # Left alone, it computes float32 in bfloat16 on processors that have that.
    "INFERENCE_PRECISION_HINT": "f32",
    "INFERENCE_NUM_THREADS": "1",
    # In a stream of one thread, `infer` returns garbage in place of an error, and some attention crashes the load.
    "NUM_STREAMS": "0",
}


class OpenVino(Device):
    """Its options are OpenVINO's properties."""

    runtime = "openvino"

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(_CONFIG | dict(options))
        # Importing it sends a usage event. Older versions ignore the variable, but all do without the package.
        os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        # Its kernels are generated for the widest vectors that the processor has, and round and treat NaN by those.
        # Some read one variable and some the other, and with only one set a DFT fails to load.
        os.environ["ONEDNN_MAX_CPU_ISA"] = os.environ.setdefault("OV_CPU_MAX_ISA", "AVX2")
        import openvino

        self._openvino, self._core = openvino, openvino.Core()
        self._types = {number: getattr(openvino.Type, name) for number, name in _TYPE_NAMES.items()}
        self.description = f"OpenVINO {openvino.__version__.partition('-')[0]}"

    def load(self, model: bytes) -> None:
        self._compiled = self._core.compile_model(self._core.read_model(io.BytesIO(model)), "CPU", self.options)
        self._request = self._compiled.create_infer_request()
        self._input_names = [declared.name for declared in onnx.load_from_string(model).graph.input]

    def run(self, inputs: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
        ports = {name: port for port in self._compiled.inputs for name in port.get_names()}
        for name, array in zip(self._input_names, inputs, strict=True):
            if name in ports:  # Unused inputs are dropped.
                self._request.set_tensor(ports[name], self._feed(array))
        self._request.infer(share_outputs=True)
        return [self._fetch(self._request.get_tensor(port)) for port in self._compiled.outputs]

    def _feed(self, array: NDArray[Any]) -> Any:
        tensor = self._openvino.Tensor(self._types[element_type_of(array)], self._openvino.Shape(array.shape))
        if array.size:
            tensor.data[...] = array.view(tensor.data.dtype)  # It shows bfloat16 as another type of that size.
        return tensor

    def _fetch(self, tensor: Any) -> NDArray[Any]:
        element_type = next(number for number, kind in self._types.items() if kind == tensor.element_type)
        return to_array(element_type, list(tensor.shape), tensor.data.tobytes() if tensor.size else b"")
