"""Writes a command's output file whole, or not at all."""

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
