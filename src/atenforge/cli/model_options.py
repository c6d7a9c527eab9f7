"""The options that say which model, with which inputs, for which runtime."""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import re
import runpy
import sys
from pathlib import Path
from typing import Any

from atenforge.converters.errors import ExportError, first_line

_SHAPE = r"(?:\d+(?:x\d+)*|scalar)"


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a .pt2 file; a TorchScript archive or IR file, with --inputs; or module:factory or file.py:factory, "
        "a function that returns the model, (model, args) or (model, args, kwargs)",
    )
    parser.add_argument(
        "--inputs",
        type=_input_types,
        metavar="SHAPES",
        help="make example inputs, such as 1x3x224x224 or 2x16:int64,2x16:bool (random floats; other dtypes are ones)",
    )
    parser.add_argument("--input-names", type=_names, metavar="A,B", help="names for the inputs, in order")
    parser.add_argument("--output-names", type=_names, metavar="A,B", help="names for the outputs, in order")
    parser.add_argument("--opset", type=int, help="11 to 28 (default: 20)")
    parser.add_argument(
        "--runtime",
        default="onnxruntime",
        help="onnxruntime (default), onnxruntime-cuda, onnxruntime-webgpu, tensorrt, coreml, openvino or onnx; "
        "the first three take a version, as in onnxruntime==1.20",
    )
    parser.add_argument("--contrib-ops", action="store_true", help="allow the runtime's own fused ops")
    parser.add_argument("--state", action="store_true", help="make what lasts between calls inputs and outputs")
    parser.add_argument("--copy-tied-weights", action="store_true", help="store a weight in each layout that is read")
    profile = parser.add_argument_group("dynamic shapes", "Axes on which these differ become dynamic.")
    for point, word in (("min", "smallest"), ("opt", "usual"), ("max", "largest")):
        example = f"the {word} shapes, such as x:1x3x224x224,mask:1x224"
        profile.add_argument(f"--{point}-shapes", type=_named_shapes, metavar="SHAPES", help=example)


def model_arguments(options: argparse.Namespace) -> dict[str, Any]:
    """What `export` and its like take."""
    points = {"min": options.min_shapes, "opt": options.opt_shapes, "max": options.max_shapes}
    if any(points.values()) and not all(points.values()):
        raise ExportError("give all of --min-shapes, --opt-shapes and --max-shapes, or none")
    model, args, kwargs = _load(options.model)
    if options.inputs:
        args, kwargs = tuple(_example(*entry) for entry in options.inputs), {}
    # torch logs its tracebacks as well as raising them.
    logging.disable(logging.CRITICAL)
    from atenforge import Profile

    return {
        "model": model,
        "args": args,
        "kwargs": kwargs,
        "profile": Profile(**points) if options.min_shapes else None,
        "input_names": options.input_names,
        "output_names": options.output_names,
        "opset_version": options.opset,
        "runtime": options.runtime,
        "contrib_ops": options.contrib_ops,
        "state": options.state,
        "copy_tied_weights": options.copy_tied_weights,
    }


def _load(reference: str) -> tuple[Any, Any, dict[str, Any]]:
    where, _, name = reference.rpartition(":")
    if Path(reference).exists():
        return Path(reference), (), {}
    if not where or not name.isidentifier():
        raise ExportError(f"{reference}: no such file, and not of the form module:factory")
    is_file = where.endswith(".py")
    sys.path.insert(0, os.path.abspath(os.path.dirname(where) if is_file else "."))
    try:
        names = runpy.run_path(where, run_name=Path(where).stem) if is_file else vars(importlib.import_module(where))
    except Exception as error:
        raise ExportError(f"can't import {where}: {type(error).__name__}: {first_line(error)}") from error
    if not callable(names.get(name)):
        raise ExportError(f"{where} has no function {name}")
    try:
        built = names[name]()
    except Exception as error:
        raise ExportError(f"{reference} raised {type(error).__name__}: {first_line(error)}") from error
    if not isinstance(built, tuple):
        # A bare constructor, such as torchvision's, leaves the model in training mode.
        return built.eval() if getattr(built, "training", False) else built, (), {}
    if len(built) not in (2, 3):
        raise ExportError(f"{reference} must return the model, (model, args) or (model, args, kwargs)")
    return built[0], built[1], built[2] if len(built) == 3 else {}


def _example(shape: list[int], dtype_name: str) -> Any:
    import torch

    dtype = getattr(torch, dtype_name, None)
    if not isinstance(dtype, torch.dtype):
        raise ExportError(f"--inputs names the dtype {dtype_name}, which torch doesn't have")
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))
    return torch.ones(shape, dtype=dtype)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _shape(text: str) -> list[int]:
    return [] if text == "scalar" else [int(size) for size in text.split("x")]


def _input_types(text: str) -> list[tuple[list[int], str]]:
    matches = [re.fullmatch(rf"({_SHAPE})(?::(\w+))?", entry) for entry in _names(text)]
    if not all(matches):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 1x3x224x224 or 2x16:int64,2x16:bool")
    return [(_shape(match[1]), match[2] or "float32") for match in matches if match]


def _named_shapes(text: str) -> dict[str, list[int]]:
    matches = [re.fullmatch(rf"'?(.+?)'?:({_SHAPE})", entry) for entry in _names(text)]
    if not all(matches):
        raise argparse.ArgumentTypeError(f"{text!r} is not like x:1x3x224x224,mask:1x224")
    return {match[1]: _shape(match[2]) for match in matches if match}
