"""ONNX Runtime, on any of its providers."""

from __future__ import annotations

import ctypes
import functools
import json
import math
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from atenforge.conformance.devices.raw import ITEM_SIZES, RawTensor, Run, bits

_CPU = "CPUExecutionProvider"


def load(providers: Sequence[str], model: bytes) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    if providers[0] not in onnxruntime.get_available_providers():
        raise RuntimeError(f"this build of onnxruntime has no {providers[0]}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False  # A new arena for each model would cost more than it saves.
    # A shape that a lowering declares wrongly must fail here, and not be quietly corrected.
    options.add_session_config_entry("session.strict_shape_type_inference", "1")
    if providers[0] != _CPU:
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(tempfile.gettempdir(), f"atenforge-{os.getpid()}")
        if "CUDAExecutionProvider" in providers and hasattr(onnxruntime, "preload_dlls"):
            _preload_cuda(onnxruntime)
    chosen = [(name, provider_options(name, model)) for name in providers]
    session = onnxruntime.InferenceSession(model, options, providers=chosen, enable_fallback=False)
    session.disable_fallback()
    if session.get_providers()[0] != providers[0]:
        raise RuntimeError(f"onnxruntime could not start its {providers[0]}: there is no such hardware, or no driver")

    def feed(raw: RawTensor) -> Any:
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits(*raw), raw[0])

    def fetch(value: Any) -> RawTensor:
        size = math.prod(value.shape()) * ITEM_SIZES[value.element_type()]
        return value.element_type(), value.shape(), ctypes.string_at(value.data_ptr(), size) if size else b""

    @functools.cache
    def on_cpu() -> list[str]:
        return handed_back(Path(session.end_profiling())) if options.enable_profiling else []

    def run(inputs: Sequence[RawTensor]) -> tuple[list[RawTensor], list[str]]:
        feeds = {declared.name: feed(raw) for declared, raw in zip(session.get_inputs(), inputs, strict=True)}
        return [fetch(value) for value in session.run_with_ort_values(None, feeds)], on_cpu()

    return run


@functools.cache
def _preload_cuda(onnxruntime: Any) -> None:
    """Finds CUDA and cuDNN among the installed wheels."""
    onnxruntime.preload_dlls()


def provider_options(provider: str, model: bytes) -> dict[str, str]:
    if provider == "CUDAExecutionProvider":
        return {"use_tf32": "0"}  # TF32 has a float16's precision.
    if provider == "CoreMLExecutionProvider":
        return {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}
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
