"""Leaves what is needed to reproduce a failure without this project."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch

from atenforge.converters.output.loaded_model import to_raw


def write_reproduction(
    folder: Path, model: bytes, inputs: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]
) -> Path:
    """Returns the script."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in (*folder.glob("input_*.pb"), *folder.glob("output_*.pb")):
        stale.unlink()
    (folder / "model.onnx").write_bytes(model)
    for prefix, tensors in (("input", inputs), ("output", expected)):
        for position, tensor in enumerate(tensors):
            element_type, shape, data = to_raw(tensor)
            proto = onnx.TensorProto(data_type=element_type, dims=shape, raw_data=data)
            (folder / f"{prefix}_{position}.pb").write_bytes(proto.SerializeToString())
    return shutil.copyfile(Path(__file__).with_name("standalone_script.py"), folder / "reproduce.py")
