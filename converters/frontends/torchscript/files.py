"""Tells what a model file is by its contents, and opens it if it is TorchScript."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path
from typing import Any

from atenforge.converters.errors import ExportError, first_line
from atenforge.converters.frontends.archives import require_intact
from atenforge.converters.frontends.torchscript import internals, text
from atenforge.converters.frontends.torchscript.ir import Script

_ZIP, _PICKLE = b"PK\x03\x04", b"\x80"
_WEIGHTS_ONLY = (
    "was written by torch.save, so it holds no graph: load it into the model's class, and export that module"
)


def open_file(path: Path) -> Script | None:
    """The code in a TorchScript archive or an IR file. None for a `.pt2` file, which is another front end's."""
    try:
        with path.open("rb") as file:
            head = file.read(len(_ZIP))
    except FileNotFoundError:
        raise ExportError(f"{path}: no such file") from None
    except OSError as error:
        raise ExportError(f"can't read {path}: {error.strerror}") from None
    if not head:
        raise ExportError(f"{path} is empty")
    if head == _ZIP:
        return _open_archive(path)
    if path.suffix == ".pt2":
        return None
    if head.startswith(_PICKLE):
        raise ExportError(f"{path} is a pickle; if it {_WEIGHTS_ONLY}")
    return _open_text(path)


def _open_archive(path: Path) -> Script | None:
    try:
        with zipfile.ZipFile(path) as archive:
            records = {name.partition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise ExportError(f"{path} starts like an archive, but is cut short or damaged") from None
    if "constants.pkl" not in records:
        if "data.pkl" in records:
            raise ExportError(f"{path} {_WEIGHTS_ONLY}")
        if "archive_format" in records or path.suffix == ".pt2":
            return None
        raise ExportError(f"{path} is a zip file, but neither a TorchScript archive nor a .pt2 file")
    require_intact(path)
    try:
        module: Any = internals.load_module(path)
    except Exception as error:
        missing = re.search(r"Unknown builtin op: (\w+)::(\w+)", str(error))
        advice = f"it calls {missing[1]}::{missing[2]}; first import the package that defines it" if missing else ""
        raise ExportError(f"torch can't load the archive {path}: {advice or first_line(error)}") from error
    return internals.script_of(module)


def _open_text(path: Path) -> Script:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        content = file.read(text.MAX_CHARACTERS + 1)
    if not re.search(r"\bgraph\s*\(", content):
        raise ExportError(f"{path} is not a TorchScript archive, a .pt2 file, or TorchScript IR in UTF-8")
    if len(content) > text.MAX_CHARACTERS:
        raise ExportError(f"{path} has more than {text.MAX_CHARACTERS} characters, the limit for IR text")
    try:
        return text.parse_ir(content)
    except ExportError as error:
        raise ExportError(f"{path}: {error}") from None
