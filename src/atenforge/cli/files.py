"""Writes a command's output whole, or not at all."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from atenforge.converters.errors import ExportError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    try:
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
            staged = Path(folder, "staged")
            with staged.open("w", encoding="utf-8") as file:
                yield file
            os.replace(staged, path)
    except OSError as error:
        raise ExportError(f"can't write {path}: {error.strerror}") from error


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    try:
        if path.exists() and any(path.iterdir()):
            raise ExportError(f"can't write {path}: it is not empty")
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
            (staged := Path(folder, "staged")).mkdir()
            yield staged
            target.mkdir(exist_ok=True)  # It may be the current folder, and so is not replaced.
            for entry in staged.iterdir():
                entry.rename(target / entry.name)
    except OSError as error:
        raise ExportError(f"can't write {path}: {error.strerror}") from error
