"""Runs a script once on its example inputs, to learn whether they fit.

Lowerings assume arguments that PyTorch accepts. torch.export has checked that by the time they run, but nothing has
for a TorchScript graph. The run leaves the module, the inputs and the random generators as they were.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.torchscript.ir import Script
from atenforge.converters.frontends.torchscript.storage import Storage

# A loop may never end. Past this many passes of all loops together, the example is taken to fit.
MAX_PASSES = 10_000


def require_fit(script: Script, inputs: Sequence[Any], storage: Storage) -> None:
    """`storage` has been through the script's conversion, and so knows what a run reads and changes."""
    updated, stored = storage.updated(), storage.tensors()
    owner = copy.deepcopy(script.owner) if updated else script.owner
    # Constants belong to the graph, not to the owner. Norms update their running statistics without saying so.
    at_risk = [x for x in stored if id(x) in updated or x.ndim == 1]
    inputs = copy.deepcopy(pytree.tree_map_only(torch.Tensor, _with_data, list(inputs)))
    devices = {x.device for x in (*stored, *pytree.tree_leaves(inputs)) if isinstance(x, torch.Tensor)}
    accelerators = [device.index for device in devices if device.type != "cpu"]
    with torch.no_grad(), torch.random.fork_rng(devices=accelerators), _restored(at_risk):
        try:
            script.attempt([*([] if owner is None else [owner]), *inputs], MAX_PASSES, not accelerators)
        except Exception as error:
            cause = str(error).strip().rpartition("<--- HERE")[2].rpartition("Error: ")[2].strip()
            raise ExportError(f"the example inputs don't fit: TorchScript can't run {script.name}: {cause}") from error


def _with_data(x: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(x, device="cpu") if x.is_meta else x.detach()


@contextlib.contextmanager
def _restored(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    saved = [(x, x.clone()) for x in tensors]
    try:
        yield
    finally:
        for x, before in saved:
            if x.shape != before.shape:
                x.data = before
            elif not torch.equal(x, before):
                with torch.inference_mode(x.is_inference()):
                    x.data.copy_(before)
