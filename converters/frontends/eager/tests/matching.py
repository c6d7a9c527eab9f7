"""Exports a model once, and holds the file against PyTorch on several inputs."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import onnx
import torch

from atenforge.converters.api import export
from atenforge.converters.frontends import structures
from atenforge.converters.program import Program


def matrices(rows: Sequence[int] = (5, 1, 2, 3, 8, 13)) -> list[tuple[torch.Tensor]]:
    """Of four columns. For each number of rows: mixed signs, positive, negative and large."""
    generator = torch.Generator().manual_seed(0)
    drawn = [torch.randn(n, 4, generator=generator) for n in rows]
    return [(variant,) for x in drawn for variant in (x, x.abs(), -x.abs(), x * 10)]


def export_with_dynamic_rows(model: Callable[..., Any], args: tuple[Any, ...]) -> Program:
    """Fails on a warning, such as one that the file holds only for some sizes."""
    names = [f"input_{i}" for i, x in enumerate(structures.leaves(args)) if isinstance(x, torch.Tensor)]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The file")
        return export(model, args, input_names=names, dynamic_axes={name: [0] for name in names})


def assert_matches(model: Callable[..., Any], inputs: Sequence[tuple[Any, ...]] | None = None) -> Program:
    """The first of `inputs` is the example."""
    inputs = inputs or matrices()
    program = export_with_dynamic_rows(model, inputs[0])
    onnx.checker.check_model(program.model_proto, full_check=True)
    for args in inputs:
        torch.testing.assert_close(program(*args), eager_results(model, args), rtol=1e-4, atol=1e-4)
    return program


def eager_results(model: Callable[..., Any], args: tuple[Any, ...]) -> tuple[torch.Tensor, ...]:
    with torch.no_grad():
        leaves = structures.leaves(model(*structures.map_tensors(torch.clone, args)))
    return tuple(torch.as_tensor(x) for x in leaves if x is not None)


def op_types(program: Program) -> Iterator[str]:
    """Of every node, in branches and loops too."""
    return (node.op_type for node in program.model.graph.all_nodes())


def assert_steps_match(model: torch.nn.Module, inputs: Sequence[tuple[Any, ...]], *, dynamic: bool = True) -> Program:
    """Exports with its state, and holds the file against a copy of the model, twice over. The first axes may vary."""
    before = copy.deepcopy(model)
    names = [f"input_{i}" for i in range(len(inputs[0]))]
    axes = {name: {0: "rows"} for name in names if dynamic}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The file")
        program = export(model, inputs[0], input_names=names, dynamic_axes=axes, state=True)
    onnx.checker.check_model(program.model_proto, full_check=True)
    for twin in (before, model):  # The second shows that the export has left the model as it was.
        for args in inputs:
            torch.testing.assert_close(program(*args), eager_results(twin, args), rtol=1e-4, atol=1e-4)
        program.reset()
    return program
