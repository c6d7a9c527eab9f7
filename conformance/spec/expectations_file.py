"""The failures that a user knows of, as a TOML file. See docs/conformance.md."""

from __future__ import annotations

import collections
import dataclasses
import fnmatch
import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from atenforge.conformance.results_file import ResultsError
from atenforge.conformance.spec.entries import MODES, MODES_OF_VALID_CALLS, Expectation, Scope, Stage

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1
_CONDITIONS = {"device": str, "reference": str, "torch": str, "onnxruntime": str, "opset": int, "seed": int}
_TESTS = re.compile(rf"\s*(?P<pattern>\S.*?)(?:\s+(?P<mode>{'|'.join(MODES)})(?P<numbers>(?:\s+[0-9]+)*))?\s*")


@dataclasses.dataclass(frozen=True)
class _Entry:
    expectation: Expectation
    pattern: str
    mode: str | None
    numbers: Collection[int]


class ExpectationsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            data = path.read_bytes()
            document = tomllib.loads(data.decode(json.detect_encoding(data[:4])))
            _check_version(document)
            _check_table(document, "the file", {"version": int, "when": dict, "xfail": list, "skip": list})
            self.when: Mapping[str, object] = _check_table(document.get("when", {}), "[when]", _CONDITIONS)
            self._entries = [entry for kind in ("skip", "xfail") for entry in _entries(kind, document.get(kind, []))]
        except OSError as error:
            raise ResultsError(f"can't read {path}: {error.strerror}") from error
        except ValueError as error:
            raise ResultsError(f"{path}: {error}") from None
        self._by_test: dict[str, list[_Entry]] = collections.defaultdict(list)

    def unmet_conditions(self, run: Mapping[str, object]) -> list[str]:
        return [f"{name} {wanted}, not {run[name]}" for name, wanted in self.when.items() if run[name] != wanted]

    def unmatched_patterns(self, tests: Collection[str]) -> list[str]:
        patterns = dict.fromkeys(entry.pattern for entry in self._entries)
        return [p for p in patterns if p not in tests and not any(fnmatch.fnmatchcase(test, p) for test in tests)]

    def expectation(self, test: str, mode: str, number: int) -> Expectation | None:
        """Of the first entry that lists this sample. Skips come before xfails."""
        if test not in self._by_test:
            self._by_test[test] = [entry for entry in self._entries if fnmatch.fnmatchcase(test, entry.pattern)]
        modes = (mode, None) if mode in MODES_OF_VALID_CALLS else (mode,)
        listed = (e for e in self._by_test[test] if e.mode in modes and (not e.numbers or number in e.numbers))
        return next((entry.expectation for entry in listed), None)


def _check_version(document: Mapping[str, Any]) -> None:
    version = document.get("version")
    if type(version) is int and version > FORMAT_VERSION:
        raise ValueError(f"it has format version {version}, which needs a newer atenforge")
    if version != FORMAT_VERSION:
        raise ValueError(f"it must begin with `version = {FORMAT_VERSION}`")


def _check_table(table: Any, where: str, types: Mapping[str, type], *, whole: bool = False) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table")
    for key, value in table.items():
        if key not in types:
            raise ValueError(f"{where} has the unknown key {key!r}: choose from {', '.join(types)}")
        if type(value) is not types[key]:
            kind = {int: "a whole number", str: "a string", list: "an array", dict: "a table"}[types[key]]
            raise ValueError(f"in {where}, {key} must be {kind}")
    if whole and (missing := [key for key in types if key not in table]):
        raise ValueError(f"{where} has no {missing[0]}")
    return table


def _entries(kind: str, tables: list[Any]) -> Iterator[_Entry]:
    for position, table in enumerate(tables, 1):
        where = f"[[{kind}]] number {position}"
        _check_table(
            table, where, {"reason": str, "tests": list} | ({"stage": str} if kind == "xfail" else {}), whole=True
        )
        if kind == "xfail" and table["stage"] not in get_args(Stage):
            raise ValueError(f"{where} has the stage {table['stage']!r}: choose from {', '.join(get_args(Stage))}")
        if not table["reason"].strip():
            raise ValueError(f"{where} needs a reason")
        expectation = Expectation(Scope(reason=table["reason"]), table.get("stage"))
        for text in table["tests"]:
            if not (parts := isinstance(text, str) and _TESTS.fullmatch(text)):
                raise ValueError(f"{where} lists {text!r}, which is not of the form 'OP-DTYPE [MODE [NUMBER ...]]'")
            yield _Entry(expectation, parts["pattern"], parts["mode"], {*map(int, (parts["numbers"] or "").split())})
