"""ONNX's reference evaluator."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, cast

import onnx.reference
from numpy.typing import NDArray

from atenforge.conformance.devices.interface import Device


class ReferenceEvaluator(Device):
    runtime = "onnxruntime"  # The same files as the CPU's, to tell our fault from that runtime's.
    description = f"ONNX {onnx.__version__}"

    def load(self, model: bytes) -> None:
        warnings.simplefilter("ignore")  # numpy warns of every NaN.
        self._evaluator = onnx.reference.ReferenceEvaluator(onnx.load_from_string(model))

    def run(self, inputs: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
        outputs = self._evaluator.run(None, dict(zip(self._evaluator.input_names, inputs, strict=True)))
        return cast("list[NDArray[Any]]", outputs)
