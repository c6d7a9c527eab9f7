"""The state that a file starts from, as the file stores it. docs/state.md describes the format.

It can't be an initializer with its input's name: runtimes then leave that input out of those that they list.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor

from atenforge.converters.errors import ExportError
from atenforge.converters.output.loaded_model import at_boundary, to_raw
from atenforge.ops.core.dtypes import TORCH_TYPES

METADATA_KEY = "atenforge.state"
_VERSION = 1
# Bytes. Metadata can't go to external data, so a file's 2 GB must hold it.
_MOST_IN_METADATA = 1 << 24


def store(model: ir.Model, state: Mapping[str, torch.Tensor]) -> None:
    entries: dict[str, dict[str, Any]] = {}
    room = _MOST_IN_METADATA
    for name, value in state.items():
        element_type, shape, data = to_raw(value)
        entry = entries[name] = {"type": int(element_type), "shape": shape}
        if data.count(0) == len(data):
            continue
        if len(data) <= room:
            entry["data"], room = base64.b64encode(data).decode(), room - len(data)
        else:
            entry["initializer"] = f"initial_{name}"
            tensor = TorchTensor(at_boundary(value), entry["initializer"])
            model.graph.register_initializer(ir.Value(name=tensor.name, const_value=tensor))
    model.metadata_props[METADATA_KEY] = json.dumps({"version": _VERSION, "inputs": entries})


def load(model: ir.Model) -> dict[str, torch.Tensor]:
    """New tensors, by the names of their inputs. Empty for a model without state."""
    if METADATA_KEY not in model.metadata_props:
        return {}
    document = json.loads(model.metadata_props[METADATA_KEY])
    if document["version"] != _VERSION:
        raise ExportError(f"the file's state has version {document['version']}, and this release reads {_VERSION}")
    return {name: _tensor(model, entry) for name, entry in document["inputs"].items()}


def _tensor(model: ir.Model, entry: Mapping[str, Any]) -> torch.Tensor:
    dtype = TORCH_TYPES[entry["type"]]
    if "initializer" in entry:
        data = model.graph.initializers[entry["initializer"]].const_value.tobytes()  # type: ignore[union-attr]
    elif "data" in entry:
        data = base64.b64decode(entry["data"])
    else:
        return torch.zeros(entry["shape"], dtype=dtype, device="cpu")
    return torch.frombuffer(bytearray(data), dtype=torch.uint8).view(dtype).reshape(entry["shape"])
