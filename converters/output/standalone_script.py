"""Runs the model beside this script in ONNX Runtime, and compares with PyTorch's stored outputs.

It needs onnx, onnxruntime and numpy. The exit status is 1 if the outputs differ.
"""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime

# (rtol, atol) by ONNX element type: float32, float16, float64, bfloat16.
TOLERANCES = {1: (1.3e-6, 1e-5), 10: (1e-3, 1e-5), 11: (1e-7, 1e-7), 16: (1.6e-2, 1e-5)}


def main(folder: Path) -> int:
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    feeds = {}
    for position, declared in enumerate(session.get_inputs()):
        stored = onnx.load_tensor(folder / f"input_{position}.pb")
        array = onnx.numpy_helper.to_array(stored).copy()
        bits = array.view(f"u{array.itemsize}")
        feeds[declared.name] = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, stored.data_type)
    differs = False
    for position, value in enumerate(session.run_with_ort_values(None, feeds)):
        if not (path := folder / f"output_{position}.pb").exists():
            break
        expected = onnx.numpy_helper.to_array(onnx.load_tensor(path))
        actual = np.empty(value.shape(), onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
        ctypes.memmove(actual.ctypes.data, value.data_ptr() if actual.size else b"", actual.nbytes)
        same = (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if same and value.element_type() in TOLERANCES:
            rtol, atol = TOLERANCES[value.element_type()]
            same = np.allclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True)
        elif same:
            same = np.array_equal(actual, expected)
        print(
            f"output {position}: "
            + ("matches" if same else f"DIFFERS\nONNX Runtime: {actual!r}\nPyTorch: {expected!r}")
        )
        differs |= not same
    return int(differs)


if __name__ == "__main__":
    sys.exit(main(Path(__file__).parent))
