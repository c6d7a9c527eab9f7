"""The results file: one JSON line a sample. Reading it needs no torch."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

FILE_NAME = "results.jsonl"
OUTCOMES = ("passed", "fallback", "failed", "xfailed", "skipped", "inapplicable")
GRADIENT_MODES = ("backward", "dynamic_backward", "double_backward")
# How a fallback's message begins. The op types follow.
OFF_DEVICE = "not on the device: "
# The messages of samples that passed in a weaker way than by the op's tolerance against PyTorch's result.
BY_FLOAT64 = "judged by the float64 result"
BY_FLOAT64_GRADIENT = "judged by the float64 gradient"
BY_TYPES = "judged by a random gradient's shape and dtype"
FIXED_DIMS = "with a dim fixed"
NARROWED = "stopped by a check at some sizes"
WEAKER_PASSES = (BY_FLOAT64, BY_FLOAT64_GRADIENT, BY_TYPES, FIXED_DIMS, NARROWED)
_HEADER = {"format": "atenforge.results", "version": 2}


class ResultsError(Exception):
    """A file can't be read as results or as expectations."""


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class Row:
    family: str
    op: str
    overloads: list[str]
    dtype: str
    mode: str
    sample: int
    seed: int
    device: str
    device_version: str = ""
    reference: str
    torch: str
    onnxruntime: str
    opset: int
    outcome: str
    stage: str | None
    error: float | None  # The largest, in a mismatch.
    message: str

    @property
    def pins(self) -> str:
        return f"torch {self.torch}, onnxruntime {self.onnxruntime}, opset {self.opset}"

    def line(self) -> str:
        fields = {name: getattr(self, name) for name in _FIELDS}
        # JSON has no infinity.
        error = self.error if self.error is None or math.isfinite(self.error) else "inf"
        return json.dumps(_HEADER | fields | {"error": error}) + "\n"


_FIELDS = {field.name: field.type for field in dataclasses.fields(Row)}
_JSON_TYPES = {"str": str, "int": int, "list[str]": list, "str | None": str | None, "float | None": int | float | None}


def read_results(paths: Iterable[Path]) -> list[Row]:
    """From files, and from every results file below folders such as bazel-testlogs."""
    rows: list[Row] = []
    for path in paths:
        found = [row for file in (sorted(path.rglob(FILE_NAME)) if path.is_dir() else [path]) for row in _read(file)]
        if not found:
            raise ResultsError(f"{path} holds no results")
        rows += found
    return rows


def _read(path: Path) -> Iterator[Row]:
    try:
        lines = path.read_bytes().decode(json.detect_encoding(path.read_bytes()[:4])).split("\n")
    except OSError as error:
        raise ResultsError(f"can't read {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise ResultsError(f"{path} is not an atenforge results file: it is not text") from None
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield _parse(line)
            except ValueError as error:
                raise ResultsError(f"{path}, line {number}: {error}") from None


def _parse(line: str) -> Row:
    try:
        fields = json.loads(line)
    except ValueError:
        ours = line.startswith(json.dumps(_HEADER)[: min(len(line), 30)])
        raise ValueError("the file is cut short" if ours else "this is not an atenforge results file") from None
    if not isinstance(fields, dict) or fields.get("format") != _HEADER["format"]:
        raise ValueError("this is not an atenforge results file")
    if fields.get("version") == 1:
        fields = _from_version_1(fields)
    if fields.get("version") != _HEADER["version"]:
        raise ValueError(f"it has format version {fields.get('version')}, which needs a newer atenforge")
    if fields.get("error") == "inf":
        fields["error"] = math.inf
    for name, kind in _FIELDS.items():
        if name not in fields or not isinstance(fields[name], _JSON_TYPES[str(kind)]):
            raise ValueError(f"its {name} is missing or is not of type {kind}")
    if fields["outcome"] not in OUTCOMES:
        raise ValueError(f"its outcome, {fields['outcome']!r}, is none of {', '.join(OUTCOMES)}")
    return Row(**{name: fields[name] for name in _FIELDS})


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """There a fallback was a pass with a message."""
    fields = fields | {"version": 2, "device_version": ""}
    before, note, ops = str(fields.get("message")).partition("on the CPU: ")
    if fields.get("outcome") == "passed" and note and not before:
        fields |= {"outcome": "fallback", "message": OFF_DEVICE + ops}
    return fields
