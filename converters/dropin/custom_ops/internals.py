"""The private parts of torch that custom ops need. `tests/custom_ops_test.py` goes through each."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from atenforge.converters.errors import ExportError

_SYMBOLIC_REGISTRY = "torch.onnx._internal.torchscript_exporter.registration"


def registered_symbolics() -> dict[str, dict[int, Callable[..., Any]]]:
    """What `register_custom_op_symbolic` was given, by the op's name and then by the first opset that it is for."""
    if (module := sys.modules.get(_SYMBOLIC_REGISTRY)) is None:
        return {}
    custom = {name: group._functions._overrides for name, group in module.registry._registry.items()}
    return {name: by_opset for name, by_opset in custom.items() if by_opset}


@contextlib.contextmanager
def onnxscript_recorder(opset: int) -> Iterator[Any]:
    """Inside, onnxscript's ops add to the recorder's `nodes`, and its functions to `functions`."""
    try:
        import onnxscript.evaluator
    except ModuleNotFoundError:
        raise ExportError("custom_translation_table needs onnxscript: install atenforge[onnxscript]") from None
    building = importlib.import_module("torch.onnx._internal.exporter._building")
    recorder = building.OpRecorder(onnxscript.onnx_opset.all_opsets["", opset], {})
    with onnxscript.evaluator.default_as(recorder):
        yield recorder


def onnxscript_value(recorder: Any) -> Callable[..., Any]:
    """Makes an `ir.Value` that has Python's operators."""
    tensors = importlib.import_module("torch.onnx._internal.exporter._tensors")
    return functools.partial(tensors.SymbolicTensor, recorder.opset)
