"""Reads a device's table of kernels, which also says where it came from and whether the device has run any file."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from atenforge.ops.core.dtypes import BY_ONNX_NAME

_FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class DeviceTable:
    source: str
    has_been_run: bool
    kernels: Mapping[str, Any]  # By op.

    def caveat(self, device: str) -> str:
        return "" if self.has_been_run else f"Not run: no file has been run on {device}. Its table is {self.source}."


@functools.cache
def read_table(path: Path) -> DeviceTable:
    stored = json.loads(path.read_text(encoding="utf-8"))
    if stored["version"] != _FORMAT_VERSION:
        raise ValueError(f"{path.name} is of format version {stored['version']}, not {_FORMAT_VERSION}")
    return DeviceTable(stored["source"], stored["run"], stored["kernels"])


@functools.cache
def dtypes_named(names: str) -> frozenset[torch.dtype]:
    """From a table's text, such as "float int64"."""
    return frozenset(BY_ONNX_NAME[name] for name in names.split())
