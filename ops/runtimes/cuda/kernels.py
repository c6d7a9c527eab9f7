"""Which nodes the CUDA provider has a kernel for, from snapshots of its registry."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx.defs
import torch

from atenforge.ops.core.dtypes import BY_ONNX_NAME, NIBBLES
from atenforge.ops.core.targets import specified_signature
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.runtimes.device_tables import DeviceTable, dtypes_named, read_table
from atenforge.ops.runtimes.onnxruntime.target import RUNS_AS

_FOLDER = Path(__file__).with_name("kernels")
_LISTED = frozenset(BY_ONNX_NAME.values())
# No table lists the dtypes that only hold values. The provider reads these.
_STORED = (torch.float8_e4m3fn, torch.float8_e5m2, *NIBBLES)
_RECURRENT = ("RNN", "GRU", "LSTM")


def table_for(version: tuple[int, ...]) -> DeviceTable:
    """The newest that is no newer than `version`."""
    snapshots = {tuple(map(int, path.stem.split("-")[1].split("."))): path for path in _FOLDER.glob("*.json")}
    return read_table(snapshots[max(known for known in snapshots if known <= version)])


@functools.cache
def kernel_dtypes(table: DeviceTable, op: str, opset: int) -> Mapping[str, frozenset[torch.dtype]] | None:
    """By type parameter, of which one that is left out takes any dtype. None if the op has no kernel at this opset."""
    if not onnx.defs.has(op, opset):
        return None
    since = specified_signature(op, opset).since_opset
    rows = [types for first, last, types in table.kernels.get(op, ()) if first <= since <= last]
    if not rows:
        return kernel_dtypes(table, RUNS_AS[op], opset) if op in RUNS_AS else None
    parameters = {parameter for row in rows for parameter in row}
    return {p: dtypes_named(" ".join(row.get(p, "") for row in rows)) for p in parameters}


def runs_on_cuda(
    table: DeviceTable,
    opset: int,
    op: str,
    inputs: Sequence[Tensor | None],
    attributes: Mapping[str, Any],
    outs: Sequence[Like],
) -> bool:
    opset = next((x.g.opset for x in inputs if x is not None), opset)  # A model may raise the default one.
    if (dtypes := kernel_dtypes(table, op, opset)) is None or _is_declined(op, inputs, attributes):
        return False
    signature = specified_signature(op, opset)
    bound = [(signature.input(i), x.dtype) for i, x in enumerate(inputs) if x is not None]
    bound += [(signature.output(i), out.dtype) for i, out in enumerate(outs)]
    return all(dtype in dtypes.get(parameter, _LISTED) or dtype in _STORED for parameter, dtype in bound)


def _is_declined(op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any]) -> bool:
    """The provider has a kernel for these, and leaves them to the CPU for what cuDNN or that kernel lacks."""
    if op in ("ArgMax", "ArgMin"):
        return bool(attributes.get("select_last_index"))
    if op == "ConvTranspose":
        pads = list(attributes.get("pads", ()))
        return pads[: len(pads) // 2] != pads[len(pads) // 2 :]
    if op in _RECURRENT:
        resets_first = op == "GRU" and not attributes.get("linear_before_reset")
        return resets_first or "clip" in attributes or "Relu" in attributes.get("activations", ())
    return False
