"""Loads the libraries that a provider of ONNX Runtime links to, and names those that are missing.

Left alone, the runtime only logs a missing library and goes on without the provider; some versions crash.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

DRIVER = "libcuda.so.1"
# Where NVIDIA's wheels keep theirs, below an entry of `sys.path`.
_WHEEL_FOLDERS = ("nvidia/*/lib", "tensorrt_libs")
_NVIDIA_PREFIXES = ("libcu", "libnv")
# Of a 64-bit little-endian ELF file.
_SECTION = struct.Struct("<4xI16xQQI20x")  # Its type, offset, size and link.
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_SHT_DYNAMIC, _DT_NEEDED = 6, 1


def linked_by(library: Path) -> list[str]:
    """NVIDIA's libraries among those that this one needs. Asking the loader would run its initializers."""
    with library.open("rb") as file:

        def read(offset: int, size: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        (start,), (count,) = struct.unpack("<Q", read(0x28, 8)), struct.unpack("<H", read(0x3C, 2))
        sections = list(_SECTION.iter_unpack(read(start, count * _SECTION.size)))
        _, offset, size, link = next(section for section in sections if section[0] == _SHT_DYNAMIC)
        entries, strings = read(offset, size), read(*sections[link][1:3])
    starts = (value for tag, value in _DYNAMIC_ENTRY.iter_unpack(entries) if tag == _DT_NEEDED)
    names = (strings[start : strings.index(0, start)].decode() for start in starts)
    return [name for name in names if name.startswith(_NVIDIA_PREFIXES)]


def load_libraries(names: Iterable[str]) -> dict[str, ctypes.CDLL]:
    """Each from an installed wheel, or else from the loader's path. Raises RuntimeError with all that can't be had."""
    loaded: dict[str, ctypes.CDLL] = {}
    errors: dict[str, OSError] = {}
    pending = list(dict.fromkeys(names))
    # One may need another, which only we can find, so go round until nothing more loads.
    while pending:
        errors.clear()
        for name in pending:
            try:
                loaded[name] = ctypes.CDLL(_in_a_wheel(name) or name)
            except OSError as error:
                errors[name] = error
        pending = list(errors) if len(errors) < len(pending) else []
    if errors:
        raise RuntimeError(f"libraries are missing: {'; '.join(_explained(*item) for item in errors.items())}")
    return loaded


def gpu_name(driver: ctypes.CDLL, index: int) -> str:
    """Raises RuntimeError if the driver has no such GPU."""
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), index)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    if status:
        raise RuntimeError(f"the libraries are there, but NVIDIA's driver finds no GPU {index} (CUDA error {status})")
    return name.value.decode()


def _in_a_wheel(name: str) -> str | None:
    paths = (path for entry in sys.path for folder in _WHEEL_FOLDERS for path in Path(entry).glob(f"{folder}/{name}"))
    return next(map(str, paths), None)


def _explained(name: str, error: OSError) -> str:
    if not str(error).startswith(f"{name}: cannot open shared object file"):
        return f"{name} ({error})"
    return f"{name} (which comes with NVIDIA's driver)" if name == DRIVER else name
