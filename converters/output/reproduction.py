"""Leaves what is needed to reproduce a failure without this project."""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from atenforge.converters.output.loaded_model import to_raw


def write_reproduction(
    folder: Path,
    model: bytes,
    inputs: Sequence[torch.Tensor],
    expected: Sequence[torch.Tensor],
    device: Mapping[str, Any] | None = None,
) -> Path:
    """Returns the script. It runs on the CPU provider, unless `device` says how to start another."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in (*folder.glob("input_*.pb"), *folder.glob("output_*.pb"), *folder.glob("device.json")):
        stale.unlink()
    (folder / "model.onnx").write_bytes(model)
    if device:
        (folder / "device.json").write_text(json.dumps(device, indent=2), encoding="utf-8")
    for prefix, tensors in (("input", inputs), ("output", expected)):
        for position, tensor in enumerate(tensors):
            write_tensor(folder / f"{prefix}_{position}.pb", tensor)
    return shutil.copyfile(Path(__file__).with_name("standalone_script.py"), folder / "reproduce.py")


def write_tensor(path: Path, tensor: torch.Tensor, name: str | None = None) -> None:
    element_type, shape, data = to_raw(tensor)
    path.write_bytes(onnx.TensorProto(name=name, data_type=element_type, dims=shape, raw_data=data).SerializeToString())
