"""Runs each measurement in a process of its own, so that none warms another's caches."""

from __future__ import annotations

import concurrent.futures
import gc
import io
import logging
import multiprocessing
import time
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch

import atenforge

Result = TypeVar("Result")
EXPORTERS: dict[str, Callable[..., Any]] = {"atenforge": atenforge.export, "peer": torch.onnx.export}


def export_by_tracing(model: Any, args: Any, f: Any = None, *, dynamic_shapes: Any, **options: Any) -> None:
    """torch's legacy exporter, with the arguments of the others."""
    names = [f"input_{i}" for i in range(len(args))]
    axes = {name: {axis: f"size_{axis}" for axis in dims} for name, dims in zip(names, dynamic_shapes, strict=True)}
    destination: Any = f or io.BytesIO()
    torch.onnx.export(model, args, destination, dynamo=False, input_names=names, dynamic_axes=axes, **options)


def warm_up() -> None:
    """The exporters do their lazy imports here, before any fork."""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    for export in (*EXPORTERS.values(), export_by_tracing):
        export(torch.nn.ReLU().eval(), (torch.ones(3),), dynamic_shapes=({0: torch.export.Dim.AUTO},), verbose=False)
    gc.freeze()


def isolated(function: Callable[..., Result], *args: Any) -> Result:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *args).result()


def cpu_seconds(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    start = time.process_time()
    function(*args, **kwargs)
    return time.process_time() - start
