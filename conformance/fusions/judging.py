"""Exports a function, compares it with PyTorch, and shows which nodes it became."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import onnxruntime
import pytest
import torch
from torch.utils import _pytree as pytree

import atenforge
from atenforge.ops.runtimes.choice import parse_target

Inputs = tuple[Any, ...]


def needs_runtime(version: tuple[int, int]) -> pytest.MarkDecorator:
    return pytest.mark.skipif(parse_target().predates(version), reason=f"needs ONNX Runtime {version}")


def matching(function: Callable[..., Any], runs: Sequence[Inputs], shapes: Any = None, **options: Any) -> Any:
    """The export at the first inputs, with `contrib_ops` unless told otherwise, once it has matched at all of them."""
    options.setdefault("contrib_ops", True)
    program = atenforge.export(function, runs[0], dynamic_shapes=shapes, **options)
    for inputs in runs:
        with torch.no_grad():
            expected = pytree.tree_leaves(function(*inputs))
        torch.testing.assert_close(list(program(*inputs)), expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    return program


def nodes(program: Any, op: str) -> list[ir.Node]:
    return [node for node in program.model.graph.all_nodes() if node.op_type == op]


def settings(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}


def step_in_place(program: Any, inputs: Sequence[torch.Tensor], buffers: Sequence[torch.Tensor]) -> torch.Tensor:
    """The first output of a run in which each buffer is both one of the last inputs and one of the other outputs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(x.numpy()) for x in (*inputs, *buffers)]
    binding, (first, *presents) = session.io_binding(), session.get_outputs()
    for declared, value in zip(session.get_inputs(), values, strict=True):
        binding.bind_ortvalue_input(declared.name, value)
    binding.bind_output(first.name)
    for declared, value in zip(presents, values[len(inputs) :], strict=True):
        binding.bind_ortvalue_output(declared.name, value)
    session.run_with_iobinding(binding)
    return torch.from_numpy(binding.get_outputs()[0].numpy())


def assert_decodes_in_place(
    step: Callable[..., Any], program: Any, empty_past: Sequence[torch.Tensor], chunks: Sequence[int] = (5, 1, 3, 1)
) -> None:
    """A padded batch, in chunks of several sizes. The buffers' spare rows hold NaN, so reading one would show."""
    batch, past = empty_past[0].shape[0], list(empty_past)
    buffers = [torch.full((*x.shape[:2], sum(chunks) + 2, x.shape[3]), torch.nan) for x in past]
    mask = torch.ones(batch, sum(chunks), dtype=torch.int64)
    mask[0, :2] = mask[-1, 4] = 0
    for count in chunks:
        total = past[0].shape[2] + count
        inputs = [torch.randint(3, 50, (batch, count)), mask[:, :total].contiguous()]
        with torch.no_grad():
            expected, past = step(*inputs, past)
        torch.testing.assert_close(step_in_place(program, inputs, buffers), expected, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close([x[:, :, :total] for x in buffers], list(past), rtol=1e-4, atol=1e-4)
