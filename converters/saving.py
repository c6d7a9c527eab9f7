"""Writes a model so that a failure leaves the files that were there as they were."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx_ir as ir

from atenforge.converters.errors import ExportError

# Protobuf's limit, less room for the graph itself.
EMBEDDING_LIMIT = 2**31 - 2**26
# Smaller tensors stay in the model, where shape inference can read them.
_EXTERNAL_FROM = 1024


def _weight_sizes(model: ir.Model) -> list[int]:
    return [value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value is not None]


def fits_in_one_file(model: ir.Model) -> bool:
    return sum(_weight_sizes(model)) < EMBEDDING_LIMIT


def check_destination(path: Path) -> None:
    if path.is_dir():
        raise ExportError(f"can't write {path}: it is a directory")
    if not path.parent.is_dir():
        raise ExportError(f"can't write {path}: there is no directory {path.parent}")


def save(model: ir.Model, path: Path, *, external_data: bool) -> None:
    """Weights go to `<path>.data` if asked, and always if they are too large for one file."""
    check_destination(path)
    external = (external_data or not fits_in_one_file(model)) and any(n > _EXTERNAL_FROM for n in _weight_sizes(model))
    data = path.with_name(f"{path.name}.data")
    try:
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
            staged = Path(folder, path.name)
            location = data.name if external else None
            ir.save(model, staged, format="protobuf", external_data=location, size_threshold_bytes=_EXTERNAL_FROM)
            with _replacing(data, staged.with_name(data.name)) if external else contextlib.nullcontext():
                os.replace(staged, path)
    except OSError as error:
        raise ExportError(f"can't write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def _replacing(destination: Path, staged: Path) -> Iterator[None]:
    """Moves `staged` into place, and puts the old file back if the block fails."""
    check_destination(destination)
    backup = staged.with_name(f"{staged.name}.old")
    existed = destination.exists()
    if existed:
        os.replace(destination, backup)
    try:
        os.replace(staged, destination)
        yield
    except BaseException:
        if existed:
            os.replace(backup, destination)
        else:
            destination.unlink(missing_ok=True)
        raise
