"""Reads a `.pt2` file."""

from __future__ import annotations

import zipfile
from pathlib import Path

import torch
from torch.export import ExportedProgram

from atenforge.converters.errors import ExportError, first_line
from atenforge.converters.frontends.archives import require_intact


def load_program(path: Path) -> ExportedProgram:
    if not path.is_file():
        raise ExportError(f"{path}: no such file")
    if not zipfile.is_zipfile(path):
        raise ExportError(f"{path} is not a .pt2 archive, or is cut short")
    require_intact(path)
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise ExportError(f"{path} is not a program saved by torch.export.save: {first_line(error)}") from error
