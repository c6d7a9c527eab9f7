"""Runs the model beside this script, and compares with PyTorch's stored outputs. Exits with 1 if they differ.

It needs onnx, numpy and the runtime: ONNX Runtime's CPU provider, or the one that a `device.json` beside it names.
"""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx

# (rtol, atol) by ONNX element type: float32, float16, float64, bfloat16.
TOLERANCES = {1: (1.3e-6, 1e-5), 10: (1e-3, 1e-5), 11: (1e-12, 1e-12), 16: (1.6e-2, 1e-5)}
CPU: dict[str, Any] = {
    "device": "onnxruntime",
    "providers": [["CPUExecutionProvider", {}]],
    "library": None,
    "environment": {},
}

Feeds = dict[str, np.ndarray]


def run_onnxruntime(model: Path, feeds: Feeds, device: dict[str, Any]) -> Sequence[np.ndarray]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options, providers = onnxruntime.SessionOptions(), [*map(tuple, device["providers"])]
    name, settings = providers[0]
    if "CUDAExecutionProvider" in dict(providers) and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    if device["library"]:
        onnxruntime.register_execution_provider_library(name, device["library"])
        options.add_provider_for_devices([x for x in onnxruntime.get_ep_devices() if x.ep_name == name][:1], settings)
        providers = []
    session = onnxruntime.InferenceSession(model, options, providers=providers or None, enable_fallback=False)
    if session.get_providers()[0] != name:
        sys.exit(f"ONNX Runtime could not start its {name}")
    # By their bits, since the runtime does not know numpy's bfloat16.
    from_bits = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
    values = {key: from_bits(x.view(f"u{x.itemsize}"), element_type(x)) for key, x in feeds.items()}
    outputs = []
    for value in session.run_with_ort_values(None, values):
        output = np.empty(value.shape(), onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
        ctypes.memmove(output.ctypes.data, value.data_ptr() if output.size else b"", output.nbytes)
        outputs.append(output)
    return outputs


def run_openvino(model: Path, feeds: Feeds, device: dict[str, Any]) -> Sequence[np.ndarray]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    compiled = openvino.Core().compile_model(model, "CPU", device["options"])
    request = compiled.create_infer_request()
    for port in compiled.inputs:
        (array,) = [feeds[name] for name in port.get_names() & feeds.keys()]
        tensor = openvino.Tensor(port.element_type, openvino.Shape(array.shape))
        tensor.data[...] = array.view(tensor.data.dtype)  # It shows bfloat16 as another type of that size.
        request.set_tensor(port, tensor)
    request.infer()
    bfloat16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    outputs = request.output_tensors
    return [x.data.view(bfloat16 if x.element_type == openvino.Type.bf16 else x.data.dtype).copy() for x in outputs]


def run_reference(model: Path, feeds: Feeds, device: dict[str, Any]) -> Sequence[np.ndarray]:
    from onnx.reference import ReferenceEvaluator

    return cast("list[np.ndarray]", ReferenceEvaluator(str(model)).run(None, feeds))


def run_installed(model: Path, feeds: Feeds, device: dict[str, Any]) -> Sequence[np.ndarray]:
    started = importlib.metadata.entry_points(group="atenforge.devices")[device["device"]].load()(device["options"])
    started.load(model.read_bytes())
    return list(started.run(list(feeds.values())))


RUNNERS: dict[str, Callable[[Path, Feeds, dict[str, Any]], Sequence[np.ndarray]]] = {
    "onnxruntime": run_onnxruntime,
    "openvino": run_openvino,
    "reference": run_reference,
}


def element_type(array: np.ndarray) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(array.dtype)


def stored(folder: Path, name: str) -> np.ndarray:
    return onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"{name}.pb")).copy()


def matches(actual: np.ndarray, expected: np.ndarray) -> bool:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if element_type(expected) not in TOLERANCES:
        return np.array_equal(actual, expected)
    rtol, atol = TOLERANCES[element_type(expected)]
    return np.allclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True)


def main(folder: Path) -> int:
    described, model, read = folder / "device.json", folder / "model.onnx", functools.partial(stored, folder)
    device = json.loads(described.read_text(encoding="utf-8")) if described.exists() else CPU
    os.environ.update(device["environment"])
    graph = onnx.load(model, load_external_data=False).graph
    weights = {x.name for x in graph.initializer}
    names = [x.name for x in graph.input if x.name not in weights]
    feeds = {name: read(f"input_{position}") for position, name in enumerate(names)}
    differs = False
    for position, output in enumerate(RUNNERS.get(device["device"], run_installed)(model, feeds, device)):
        if not (folder / f"output_{position}.pb").exists():
            break
        actual, expected = np.asarray(output), read(f"output_{position}")
        if matches(actual, expected):
            print(f"output {position}: matches")
        else:
            print(f"output {position}: DIFFERS\n{device['device']}: {actual!r}\nPyTorch: {expected!r}")
            differs = True
    return int(differs)


if __name__ == "__main__":
    sys.exit(main(Path(__file__).parent))
