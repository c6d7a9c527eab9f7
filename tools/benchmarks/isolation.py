"""Runs each measurement in a process of its own, so that none warms another's caches."""

from __future__ import annotations

import concurrent.futures
import gc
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


def warm_up() -> None:
    """Both exporters do their lazy imports here, before any fork."""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    for export in EXPORTERS.values():
        export(torch.nn.ReLU().eval(), (torch.ones(3),), dynamic_shapes=({0: torch.export.Dim.AUTO},), verbose=False)
    gc.freeze()


def isolated(function: Callable[..., Result], *args: Any) -> Result:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *args).result()


def cpu_seconds(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    start = time.process_time()
    function(*args, **kwargs)
    return time.process_time() - start
