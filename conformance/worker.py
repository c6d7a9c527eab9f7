"""The process that runs models, so that a crash or a hang takes nothing else with it.

It is started by its path and imports neither torch nor the rest of the project, which makes a restart cheap.
A tensor travels as (ONNX element type, shape, bytes).
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

RawTensor = tuple[int, Sequence[int], bytes]
Run = Callable[[Sequence[RawTensor]], list[RawTensor]]

_ITEM_SIZES = {1: 4, 2: 1, 3: 1, 4: 2, 5: 2, 6: 4, 7: 8, 9: 1, 10: 2, 11: 8, 12: 4, 13: 8, 16: 2}


def load_on_cpu(model: bytes) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # A shape that a lowering declares wrongly must fail here, and not be quietly corrected.
    options.add_session_config_entry("session.strict_shape_type_inference", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def feed(element_type: int, shape: Sequence[int], data: bytes) -> Any:
        bits = np.frombuffer(data, f"u{_ITEM_SIZES[element_type]}").reshape(shape).copy()
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type)

    def fetch(value: Any) -> RawTensor:
        size = int(np.prod(value.shape())) * _ITEM_SIZES[value.element_type()]
        return value.element_type(), value.shape(), ctypes.string_at(value.data_ptr(), size) if size else b""

    def run(inputs: Sequence[RawTensor]) -> list[RawTensor]:
        feeds = {declared.name: feed(*raw) for declared, raw in zip(session.get_inputs(), inputs, strict=True)}
        return [fetch(value) for value in session.run_with_ort_values(None, feeds)]

    return run


DEVICES: dict[str, Callable[[bytes], Run]] = {"cpu": load_on_cpu}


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
            connection.send((False, str(error)))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), sys.argv[2])
