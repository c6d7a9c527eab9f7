"""The model's mode during an export, and the warning about one that is left training."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import onnx_ir as ir
from torch import nn

from atenforge.converters.errors import warn
from atenforge.converters.output.assembly import ORIGIN_KEYS
from atenforge.ops.core.emitter import RANDOM_OPS

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
# Parts of the names of the ATen ops that drop elements in training.
_DROPPING = ("dropout", "attention", "lstm", "gru", "rnn")
_SHOWN = 3


@contextlib.contextmanager
def in_mode(model: Any, training: bool | None) -> Iterator[None]:
    """Afterwards each submodule has its own mode again."""
    if training is None or not isinstance(model, nn.Module):
        yield
        return
    before = [(module, module.training) for module in model.modules()]
    # `train` is called, and not only the flags set, since a model may do more in it, such as merging weights.
    model.train(training)
    try:
        yield
    finally:
        for module, was_training in before:
            if module.training != was_training:
                module.train(was_training)


def warn_if_training(model: Any, exported: ir.Model) -> None:
    modules = model.named_modules() if isinstance(model, nn.Module) else ()
    if not (training := {path: module for path, module in modules if getattr(module, "training", False)}):
        return
    found = {}
    for node in exported.graph.all_nodes():
        op, path = (node.metadata_props.get(key, "") for key in ORIGIN_KEYS[:2])
        if isinstance(training.get(path), _BATCH_NORMS) and getattr(training[path], "running_mean", None) is not None:
            found[path] = "batch norm"
        elif path in training and node.op_type in RANDOM_OPS and any(part in op for part in _DROPPING):
            found[path] = "dropout"
    if found:
        places = [f"the {kind} in {path or 'the model'}" for path, kind in found.items()]
        listed = ", ".join(places[:_SHOWN]) + f" and {len(places) - _SHOWN} more" * (len(places) > _SHOWN)
        warn(f"the model is in training mode, and so is {listed}: call model.eval() first")
