"""ONNX's reference evaluator."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from atenforge.conformance.devices.raw import RawTensor, Run, bits


def load(model: bytes) -> Run:
    import onnx.reference
    from onnx import helper

    warnings.simplefilter("ignore")  # numpy warns of every NaN.
    evaluator = onnx.reference.ReferenceEvaluator(onnx.load_from_string(model))

    def run(inputs: Sequence[RawTensor]) -> tuple[list[RawTensor], list[str]]:
        arrays = [bits(*raw).view(helper.tensor_dtype_to_np_dtype(raw[0])) for raw in inputs]
        outputs = map(np.asarray, evaluator.run(None, dict(zip(evaluator.input_names, arrays, strict=True))))
        return [(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, x.tobytes()) for x in outputs], []

    return run
