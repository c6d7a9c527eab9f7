"""Checks `.pt2` files and TorchScript archives for damage that torch's loaders let through."""

from __future__ import annotations

import json
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import torch

from atenforge.converters.errors import ExportError, first_line

_CHUNK = 2**20


def require_intact(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            _verify_checksums(archive)
            sizes = {record.filename: record.file_size for record in archive.infolist()}
            for name, needed in _least_sizes(archive):
                if sizes.get(name, 0) < needed:
                    raise ExportError(f"{path} is damaged: the weights in {name} are missing or cut short")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise ExportError(f"{path} is damaged: {first_line(error)}") from None


def _verify_checksums(archive: zipfile.ZipFile) -> None:
    records = archive.infolist()
    # After `torch.serialization.set_crc32_options(False)`, torch writes one number for every checksum.
    if len({record.CRC for record in records if record.file_size}) > 1:
        for record in records:
            with archive.open(record) as file:
                while file.read(_CHUNK):
                    pass


def _least_sizes(archive: zipfile.ZipFile) -> Iterator[tuple[str, int]]:
    """Records that hold tensors, each with a number of bytes that it must have."""
    for name in archive.namelist():
        path = PurePosixPath(name)
        try:
            if path.parts[1:] in (("data.pkl",), ("constants.pkl",)):
                # TorchScript's loader would read past the end of a short record.
                with archive.open(name) as file:
                    reader = _StorageReader(file)
                    reader.load()
                yield from ((f"{path.with_suffix('')}/{key}", size) for key, size in reader.sizes.items())
            elif name.endswith(("_weights_config.json", "_constants_config.json")):
                # torch.export's refuses a short record, but takes an empty one for zeros.
                for entry in json.loads(archive.read(name))["config"].values():
                    meta = entry.get("tensor_meta")
                    if meta and meta["device"]["type"] != "meta" and {"as_int": 0} not in meta["sizes"]:
                        yield f"{path.parent}/{entry['path_name']}", 1
        except (pickle.UnpicklingError, AttributeError, LookupError, TypeError):
            continue  # A layout that we don't know is for torch to judge.


class _Inert:
    """Stands for every class and function that a pickle names, so that reading it runs nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _StorageReader(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.sizes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.endswith("Storage"):
            return torch.serialization.StorageType(name).dtype
        return _Inert

    def persistent_load(self, identity: Any) -> None:
        _, dtype, key, device, elements = identity
        if device != "meta":
            self.sizes[key] = elements * dtype.itemsize
