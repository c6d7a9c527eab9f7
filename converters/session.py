"""Runs a model in ONNX Runtime on torch tensors."""

from __future__ import annotations

import ctypes
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch

from atenforge.converters import saving
from atenforge.converters.errors import ExportError
from atenforge.ops.core.dtypes import ONNX_TYPES, TORCH_TYPES


def at_boundary(value: Any) -> torch.Tensor:
    """A value as an ONNX model takes or gives it: a dense CPU tensor, with a last axis of two if it was complex."""
    tensor = torch.as_tensor(value).detach().cpu().resolve_conj().resolve_neg()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).contiguous()


def to_raw(value: Any) -> tuple[int, list[int], bytes]:
    """The ONNX element type, the shape and the bytes."""
    tensor = at_boundary(value)
    return ONNX_TYPES[tensor.dtype], list(tensor.shape), ctypes.string_at(tensor.data_ptr(), tensor.nbytes)


class Session:
    def __init__(self, model: ir.Model, *, optimized: bool = True) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self._runtime = onnxruntime
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors are raised as well as logged.
        if not optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if saving.fits_in_one_file(model):
            source: bytes | Path = ir.to_proto(model).SerializeToString()
        else:
            self._folder = tempfile.TemporaryDirectory()  # The runtime maps the weights, so they must outlive it.
            source = Path(self._folder.name, "model.onnx")
            saving.save(model, source, external_data=True)
        self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def run(self, inputs: Sequence[Any]) -> list[torch.Tensor]:
        names = [declared.name for declared in self._session.get_inputs()]
        if len(names) != len(inputs):
            raise ExportError(f"the model takes {len(names)} inputs ({', '.join(names)}), but got {len(inputs)}")
        feeds = {name: self._feed(at_boundary(value)) for name, value in zip(names, inputs, strict=True)}
        return [_fetch(value) for value in self._session.run_with_ort_values(None, feeds)]

    def _feed(self, tensor: torch.Tensor) -> Any:
        if tensor.dtype == torch.bfloat16:
            bits = tensor.view(torch.uint16).numpy()
            return self._runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, ir.DataType.BFLOAT16.value)
        return self._runtime.OrtValue.ortvalue_from_numpy(tensor.numpy())


def _fetch(value: Any) -> torch.Tensor:
    """Copies the bytes, since numpy has no bfloat16."""
    tensor = torch.empty(value.shape(), dtype=TORCH_TYPES[value.element_type()], device="cpu")
    if tensor.numel():
        ctypes.memmove(tensor.data_ptr(), value.data_ptr(), tensor.nbytes)
    return tensor
