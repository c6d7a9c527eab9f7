"""Writes a model so that, wherever the process dies, the path holds the old model or the new one, whole.

A model may be two files, and a rename changes only one. So while the old weights are exchanged for the new, the path
holds an *interim* graph, which reads a second copy of the new weights under a name of its own. A hard link would be
cheaper than that copy, but `onnx.load` refuses weights that have one. A first save needs neither.
"""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import onnx
import onnx_ir as ir

from atenforge.converters.errors import ExportError
from atenforge.converters.output.transaction import Transaction, transaction

Destination = str | os.PathLike[str] | BinaryIO

# Protobuf's limit, less room for the graph itself.
EMBEDDING_LIMIT = 2**31 - 2**26
# Smaller tensors stay in the model, where shape inference can read them.
_EXTERNAL_FROM = 1024
# onnx.proto asks for offsets at whole pages, so that tensors can be mapped. Windows maps only at multiples of 64 KiB,
# which is worth the padding for a large tensor.
_PAGE, _WINDOWS_GRANULE, _LARGE = 2**12, 2**16, 2**20


def _weights(model: ir.Model) -> dict[ir.Value, ir.TensorProtocol]:
    values = (value for graph in model.graphs() for value in graph.initializers.values())
    return {value: value.const_value for value in values if value.const_value is not None}


def fits_in_one_file(model: ir.Model) -> bool:
    return sum(tensor.nbytes for tensor in _weights(model).values()) < EMBEDDING_LIMIT


def check_destination(destination: Destination) -> None:
    if isinstance(destination, str | os.PathLike):
        _check_path(Path(destination))
    elif isinstance(destination, io.TextIOBase) or not hasattr(destination, "write"):
        raise ExportError(f"f must be a path or a file opened with 'wb', not a {type(destination).__name__}")
    elif isinstance(destination, io.IOBase) and (destination.closed or not destination.writable()):
        raise ExportError("f is a file that is not open for writing")


def _check_path(path: Path) -> None:
    target = _resolved(path)
    if os.path.isdir(target):
        raise ExportError(f"can't write {path}: it is a directory")
    if os.path.lexists(target) and not os.path.isfile(target):
        raise ExportError(f"can't write {path}: it is not a regular file")
    if not os.path.isdir(target.parent):
        folder = target.parent if os.path.islink(path) else path.parent
        raise ExportError(f"can't write {path}: there is no directory {folder}")


def save(model: ir.Model, destination: Destination, *, external_data: bool) -> None:
    """Weights go to `<path>.data` if asked, and always if they are too large for one file. An open file takes them."""
    check_destination(destination)
    if isinstance(destination, str | os.PathLike):
        _save_at(model, Path(destination), external_data)
    elif fits_in_one_file(model):
        destination.write(ir.to_proto(model).SerializeToString())
    else:
        raise ExportError("weights of over 2 GB need a file of their own, so f must be a path")


def _save_at(model: ir.Model, path: Path, external_data: bool) -> None:
    """Links are followed."""
    target = _resolved(path)
    outside = _weights(model) if external_data or not fits_in_one_file(model) else {}
    outside = {v: x for v, x in outside.items() if x.nbytes > _EXTERNAL_FROM and x.dtype != ir.DataType.STRING}
    try:
        with transaction(target) as files:
            if outside:
                _save_apart(model, outside, path, files)
            else:
                files.commit(_stage_graph(ir.to_proto(model), files))
    except OSError as error:
        raise ExportError(f"can't write {path}: {error.strerror or error}") from error


def _save_apart(model: ir.Model, weights: dict[ir.Value, ir.TensorProtocol], path: Path, files: Transaction) -> None:
    target, tensors = files.target, list(weights.values())
    data = target.with_name(f"{target.name}.data")
    _check_path(data)
    link_folder = _link_folder(path, data)
    offsets = _offsets(tensors)

    def stage_graph(location: str) -> Path:
        return _stage_graph(_referring_to(location, model, weights, offsets), files)

    def stage_weights(folder: Path) -> Path:
        # Weights that are new beside an old graph are as private as it is.
        with files.create(folder, like=data if data.exists() else target) as (staged, file):
            _write_weights(file, tensors, offsets)
        return staged

    moves = {_resolved(data): stage_weights(_resolved(data).parent)}
    if link_folder and _resolved(link_folder / data.name) != _resolved(data):
        moves[link_folder / data.name] = files.link(link_folder, data)
    graph = stage_graph(data.name)
    if target.exists() and any(map(os.path.lexists, moves)):
        interim = stage_weights(target.parent)
        if link_folder:
            files.link(link_folder, interim, interim.name)
        files.replace_target(stage_graph(interim.name))
    for destination, staged in moves.items():
        files.move(staged, destination)
    files.commit(graph)


def _link_folder(path: Path, data: Path) -> Path | None:
    """A loader that is given a link looks for the weights beside the link. This is where, if they need a link too."""
    folder = _resolved(path.parent)
    if folder == data.parent:
        return None
    beside, writable = folder / data.name, os.access(folder, os.W_OK)
    in_the_way = os.path.lexists(beside) and _resolved(beside) != _resolved(data)
    if in_the_way and not (writable and data.name == f"{path.name}.data"):
        raise ExportError(f"can't write {path}: through that link, {beside} would be taken for the model's weights")
    return folder if writable else None


def _offsets(tensors: Sequence[ir.TensorProtocol]) -> list[int]:
    offsets, end = [], 0
    for tensor in tensors:
        alignment = _WINDOWS_GRANULE if tensor.nbytes >= _LARGE else _PAGE
        offsets.append(end + -end % alignment)
        end = offsets[-1] + tensor.nbytes
    return offsets


def _write_weights(file: BinaryIO, tensors: Sequence[ir.TensorProtocol], offsets: Sequence[int]) -> None:
    for tensor, offset in zip(tensors, offsets, strict=True):
        file.write(bytes(offset - file.tell()))
        if hasattr(tensor, "tofile"):  # Straight from the tensor's memory.
            tensor.tofile(file)
        else:
            file.write(tensor.tobytes())


def _referring_to(
    location: str, model: ir.Model, weights: dict[ir.Value, ir.TensorProtocol], offsets: Sequence[int]
) -> onnx.ModelProto:
    """The model without these weights' bytes."""
    try:
        for (value, tensor), offset in zip(weights.items(), offsets, strict=True):
            value.const_value = ir.ExternalTensor(
                location,
                offset,
                tensor.nbytes,
                tensor.dtype,
                shape=ir.Shape(tensor.shape.numpy()),
                name=value.name or "",
            )
        return ir.to_proto(model)
    finally:
        for value, tensor in weights.items():
            value.const_value = tensor


def _stage_graph(proto: onnx.ModelProto, files: Transaction) -> Path:
    with files.create(files.target.parent, like=files.target) as (staged, file):
        file.write(proto.SerializeToString())
    return staged


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))
