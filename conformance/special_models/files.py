"""What the tests ask of an exported file, in a session of ONNX Runtime with its default options."""

from __future__ import annotations

import collections
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from atenforge.converters.api import export
from atenforge.converters.program import Program
from atenforge.ops.runtimes.choice import parse_target


def exported(model: Callable[..., Any], example: torch.Tensor, axes: Sequence[int] = (0,), **options: Any) -> Program:
    """Fails on a warning that the file holds only for some sizes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The file")
        warnings.filterwarnings("ignore", "By default, ONNX Runtime rounds")
        program = export(model, (example,), input_names=["x"], dynamic_axes={"x": list(axes)}, **options)
    onnx.checker.check_model(program.model_proto, full_check=True)
    return program


def relative_error(program: Program, model: Callable[..., Any], x: torch.Tensor) -> float:
    with torch.no_grad():
        expected = model(x)
    (actual,) = program(x)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def kernels(program: Program) -> collections.Counter[str]:
    """The ops that are left when ONNX Runtime has fused and folded the file."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = str(Path(folder, "model.onnx")), 3
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options, ["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath, load_external_data=False).graph
    return collections.Counter(node.op_type for node in graph.node)


def runtime_predates(major: int, minor: int) -> bool:
    return parse_target().predates((major, minor))


def bits_per_weight(program: Program, weights: int) -> float:
    return 8 * sum(len(tensor.raw_data) for tensor in program.model_proto.graph.initializer) / weights
