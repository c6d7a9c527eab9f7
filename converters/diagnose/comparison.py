"""Compares an exported model with PyTorch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from atenforge.converters.errors import ExportError, VerificationError, first_line
from atenforge.converters.frontends import structures
from atenforge.converters.output.loaded_model import at_boundary
from atenforge.converters.program import Program
from atenforge.converters.request import Example
from atenforge.ops.core.dtypes import describe
from atenforge.ops.core.emitter import RANDOM_OPS

# (share of each element, share of the tensor's largest element). Rounding errors add up over a model's depth,
# and cancellation makes them relative to the tensor's scale.
_TOLERANCES = {
    torch.float64: (1e-7, 1e-9),
    torch.float32: (1e-3, 1e-4),
    torch.float16: (1e-2, 1e-2),
    torch.bfloat16: (5e-2, 5e-2),
}


class ReferenceRunError(ExportError):
    """PyTorch itself can't run the model on some inputs."""


def verify_program(program: Program, reference: Callable[..., Any], example: Example) -> None:
    """Raises VerificationError unless both give the same results. Of a random model, only the types can be compared."""
    require_results(program, example, run_reference(reference, example))


def require_results(program: Program, example: Example, expected: Sequence[torch.Tensor]) -> None:
    where = f"at {example.label}"
    try:
        actual = [at_boundary(x) for x in program(*example.args, **example.kwargs)]
    except Exception as error:
        raise VerificationError(f"{where}, ONNX Runtime can't run the exported model: {first_line(error)}") from error
    if len(actual) != len(expected):
        raise VerificationError(f"{where}, the exported model has {len(actual)} outputs, and PyTorch {len(expected)}")
    for output, got, want in zip(program.model.graph.outputs, actual, expected, strict=False):
        if problem := difference(got, want, types_only=is_random(program)):
            raise VerificationError(f"{where}, {output.name} differs from PyTorch's: {problem}")


def is_random(program: Program) -> bool:
    return any(node.op_type in RANDOM_OPS for node in program.model.graph.all_nodes())


def run_reference(reference: Callable[..., Any], example: Example) -> list[torch.Tensor]:
    """PyTorch's flattened results, leaving the inputs, the model and the random generator as they were."""
    args, kwargs = structures.map_tensors(torch.clone, (example.args, example.kwargs))
    with torch.no_grad(), torch.random.fork_rng(devices=[]), _buffers_restored(reference):
        try:
            result = reference(*args, **kwargs)
        except Exception as error:
            raise ReferenceRunError(f"PyTorch can't run the model at {example.label}: {first_line(error)}") from error
        return flat_results(result)


def flat_results(result: Any) -> list[torch.Tensor]:
    return [at_boundary(leaf).clone() for leaf in structures.leaves(result) if leaf is not None]


def difference(got: torch.Tensor, want: torch.Tensor, *, types_only: bool = False) -> str | None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{describe(got)} instead of {describe(want)}"
    if types_only or not want.numel():
        return None
    wrong = got != want
    if want.is_floating_point():
        relative, of_scale = _TOLERANCES[want.dtype]
        scale = want.double().nan_to_num(0, 0, 0).abs().max().item()
        wrong = ~torch.isclose(got.double(), want.double(), relative, of_scale * scale, equal_nan=True)
    if not wrong.any():
        return None
    largest = (got.double() - want.double())[wrong].abs().max().item()
    return f"{int(wrong.sum())} of {want.numel()} elements, by up to {largest:.3g}"


@contextlib.contextmanager
def _buffers_restored(model: object) -> Iterator[None]:
    saved = [(buffer, buffer.clone()) for buffer in model.buffers()] if isinstance(model, torch.nn.Module) else []
    try:
        yield
    finally:
        for buffer, before in saved:
            if not torch.equal(buffer, before):
                buffer.copy_(before)
