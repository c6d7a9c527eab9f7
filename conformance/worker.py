"""The process that runs models, so that a crash or a hang takes nothing else with it.

It is started by its path and imports neither torch nor the rest of the project, which makes a restart cheap.
A tensor travels as (ONNX element type, shape, bytes).
"""

from __future__ import annotations

import ctypes
import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

RawTensor = tuple[int, Sequence[int], bytes]
# Gives the outputs, and the ops that the device handed back to the CPU.
Run = Callable[[Sequence[RawTensor]], tuple[list[RawTensor], list[str]]]

_ITEM_SIZES = {1: 4, 2: 1, 3: 1, 4: 2, 5: 2, 6: 4, 7: 8, 9: 1, 10: 2, 11: 8, 12: 4, 13: 8, 16: 2}
_CPU = "CPUExecutionProvider"


def load_in_onnxruntime(providers: Sequence[str], model: bytes) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    if providers[0] not in onnxruntime.get_available_providers():
        raise RuntimeError(f"this build of onnxruntime has no {providers[0]}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # A shape that a lowering declares wrongly must fail here, and not be quietly corrected.
    options.add_session_config_entry("session.strict_shape_type_inference", "1")
    if providers[0] != _CPU:
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(tempfile.gettempdir(), f"atenforge-{os.getpid()}")
    chosen = [(name, provider_options(name, model)) for name in providers]
    session = onnxruntime.InferenceSession(model, options, providers=chosen)
    session.disable_fallback()
    if session.get_providers()[0] != providers[0]:
        raise RuntimeError(f"onnxruntime could not start its {providers[0]}: there is no such hardware, or no driver")

    def feed(element_type: int, shape: Sequence[int], data: bytes) -> Any:
        bits = np.frombuffer(data, f"u{_ITEM_SIZES[element_type]}").reshape(shape).copy()
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type)

    def fetch(value: Any) -> RawTensor:
        size = int(np.prod(value.shape())) * _ITEM_SIZES[value.element_type()]
        return value.element_type(), value.shape(), ctypes.string_at(value.data_ptr(), size) if size else b""

    @functools.cache
    def on_cpu() -> list[str]:
        return handed_back(Path(session.end_profiling())) if options.enable_profiling else []

    def run(inputs: Sequence[RawTensor]) -> tuple[list[RawTensor], list[str]]:
        feeds = {declared.name: feed(*raw) for declared, raw in zip(session.get_inputs(), inputs, strict=True)}
        return [fetch(value) for value in session.run_with_ort_values(None, feeds)], on_cpu()

    return run


def provider_options(provider: str, model: bytes) -> dict[str, str]:
    if provider == "CUDAExecutionProvider":
        return {"use_tf32": "0"}  # TF32 has a float16's precision.
    if provider == "CoreMLExecutionProvider":
        return {"ModelFormat": "MLProgram"}
    if provider != "TensorrtExecutionProvider":
        return {}
    import onnx

    metadata = {entry.key: entry.value for entry in onnx.load_from_string(model).metadata_props}
    ranges = json.loads(metadata.get("atenforge.profile", "{}")).get("inputs", {})
    varying = {name: shapes for name, shapes in ranges.items() if shapes["min"] != shapes["max"]}
    return {
        f"trt_profile_{point}_shapes": ",".join(f"{n}:{'x'.join(map(str, s[point]))}" for n, s in varying.items())
        for point in ("min", "opt", "max")
        if varying
    }


def handed_back(profile: Path) -> list[str]:
    """The ops that a run's profile shows on the CPU. It is an error if that is all of them."""
    nodes = [event["args"] for event in json.loads(profile.read_text()) if "provider" in event.get("args", {})]
    profile.unlink()
    on_cpu = sorted({node["op_name"] for node in nodes if node["provider"] == _CPU})
    if nodes and all(node["provider"] == _CPU for node in nodes):
        raise RuntimeError(f"the device ran nothing: it handed {', '.join(on_cpu)} back to the CPU")
    return on_cpu


def _on_arrays(function: Callable[[list[Any]], Sequence[Any]]) -> Run:
    from onnx import helper

    def run(inputs: Sequence[RawTensor]) -> tuple[list[RawTensor], list[str]]:
        arrays = [np.frombuffer(b, helper.tensor_dtype_to_np_dtype(t)).reshape(s).copy() for t, s, b in inputs]
        outputs = map(np.asarray, function(arrays))
        return [(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, x.tobytes()) for x in outputs], []

    return run


def load_in_reference_evaluator(model: bytes) -> Run:
    import onnx.reference

    np.seterr(all="ignore")
    evaluator = onnx.reference.ReferenceEvaluator(onnx.load_from_string(model))
    return _on_arrays(lambda arrays: list(evaluator.run(None, dict(zip(evaluator.input_names, arrays, strict=True)))))


DEVICES: dict[str, Callable[[bytes], Run]] = {
    "cpu": functools.partial(load_in_onnxruntime, [_CPU]),
    "reference": load_in_reference_evaluator,
    "cuda": functools.partial(load_in_onnxruntime, ["CUDAExecutionProvider"]),
    "tensorrt": functools.partial(load_in_onnxruntime, ["TensorrtExecutionProvider", "CUDAExecutionProvider"]),
    "coreml": functools.partial(load_in_onnxruntime, ["CoreMLExecutionProvider"]),
}


def serve(connection: Connection, device: str) -> None:
    """Answers ("load", model) and ("run", inputs) with (True, result) or (False, message)."""
    while True:
        try:
            stage, payload = connection.recv()
        except EOFError:
            return
        try:
            if stage == "load":
                run = DEVICES[device](payload)
            connection.send((True, run(payload) if stage == "run" else None))
        except Exception as error:
            connection.send((False, str(error) or type(error).__name__))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), sys.argv[2])
