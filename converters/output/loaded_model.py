"""Runs a model on torch tensors: in ONNX Runtime, or without one in ONNX's reference evaluator."""

from __future__ import annotations

import ctypes
import os
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch

from atenforge.converters.errors import ExportError
from atenforge.converters.output import saving
from atenforge.ops.core.dtypes import ONNX_TYPES, TORCH_TYPES, describe


def at_boundary(value: Any) -> torch.Tensor:
    """A value as an ONNX model takes or gives it: a dense CPU tensor, with a last axis of two if it was complex."""
    tensor = torch.as_tensor(value).detach().cpu().resolve_conj().resolve_neg()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).contiguous()


def to_raw(value: Any) -> tuple[int, list[int], bytes]:
    """The ONNX element type, the shape and the bytes."""
    tensor = at_boundary(value)
    return ONNX_TYPES[tensor.dtype], list(tensor.shape), ctypes.string_at(tensor.data_ptr(), tensor.nbytes)


class LoadedModel:
    def __init__(self, model: ir.Model, *, optimized: bool = True) -> None:
        self._engine: _OnnxRuntime | _ReferenceEvaluator
        try:
            self._engine = _OnnxRuntime(model, optimized)
        except ModuleNotFoundError as error:
            if error.name != "onnxruntime":
                raise
            self._engine = _ReferenceEvaluator(model)

    def run(self, inputs: Sequence[Any]) -> list[torch.Tensor]:
        names = self._engine.input_names
        if len(names) != len(inputs):
            raise ExportError(f"the model takes {len(names)} inputs ({', '.join(names)}), but got {len(inputs)}")
        return self._engine.run(dict(zip(names, map(at_boundary, inputs), strict=True)))


class _ReferenceEvaluator:
    def __init__(self, model: ir.Model) -> None:
        from onnx.reference import ReferenceEvaluator

        advice = "`pip install onnxruntime`, or another build such as onnxruntime-gpu"
        if not saving.fits_in_one_file(model):
            raise ExportError(f"running a model of over 2 GB needs ONNX Runtime: {advice}")
        message = f"ONNX Runtime is not installed, so ONNX's slow reference evaluator runs the model: {advice}"
        warnings.warn(message, stacklevel=1)
        self._evaluator = ReferenceEvaluator(ir.to_proto(model))
        self._inputs = {value.name or "": value for value in model.graph.inputs}
        self.input_names = list(self._inputs)

    def run(self, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        feeds = {name: self._feed(name, tensor) for name, tensor in inputs.items()}
        with np.errstate(all="ignore"):
            return [_from_array(np.asarray(result)) for result in self._evaluator.run(None, feeds)]

    def _feed(self, name: str, tensor: torch.Tensor) -> np.ndarray:
        """The evaluator would take any dtype and shape, and the graph holds only for the declared ones."""
        declared, (element_type, shape, data) = self._inputs[name], to_raw(tensor)
        dims = list(declared.shape or ())
        fixed = (dim == size for dim, size in zip(dims, shape, strict=False) if isinstance(dim, int))
        if (declared.dtype, len(dims)) != (element_type, len(shape)) or not all(fixed):
            raise ExportError(f"{name} should be {declared.dtype}{declared.shape}, not {describe(tensor)}")
        return np.frombuffer(bytearray(data), onnx.helper.tensor_dtype_to_np_dtype(element_type)).reshape(shape)


def _from_array(array: np.ndarray) -> torch.Tensor:
    dtype = TORCH_TYPES[onnx.helper.np_dtype_to_tensor_dtype(array.dtype)]
    tensor = torch.empty(array.shape, dtype=dtype, device="cpu")
    ctypes.memmove(tensor.data_ptr(), array.tobytes(), tensor.nbytes)
    return tensor


class _OnnxRuntime:
    def __init__(self, model: ir.Model, optimized: bool) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self._runtime = onnxruntime
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors are raised as well as logged.
        # By default it rounds the inputs of weight-only products to 8 bits.
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
        if not optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if saving.fits_in_one_file(model):
            source: bytes | Path = ir.to_proto(model).SerializeToString()
        else:
            self._folder = tempfile.TemporaryDirectory()  # The runtime maps the weights, so they must outlive it.
            source = Path(self._folder.name, "model.onnx")
            saving.save(model, source, external_data=True)
        self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self.input_names = [declared.name for declared in self._session.get_inputs()]

    def run(self, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        feeds = {name: self._feed(tensor) for name, tensor in inputs.items()}
        return [_fetch(value) for value in self._session.run_with_ort_values(None, feeds)]

    def _feed(self, tensor: torch.Tensor) -> Any:
        if tensor.dtype == torch.bfloat16 or (tensor.is_floating_point() and tensor.itemsize == 1):
            bits = tensor.view(torch.uint8 if tensor.itemsize == 1 else torch.uint16).numpy()
            return self._runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, int(ONNX_TYPES[tensor.dtype]))
        return self._runtime.OrtValue.ortvalue_from_numpy(tensor.numpy())


def _fetch(value: Any) -> torch.Tensor:
    """Copies the bytes, since numpy has no bfloat16."""
    tensor = torch.empty(value.shape(), dtype=TORCH_TYPES[value.element_type()], device="cpu")
    if tensor.numel():
        ctypes.memmove(tensor.data_ptr(), value.data_ptr(), tensor.nbytes)
    return tensor
