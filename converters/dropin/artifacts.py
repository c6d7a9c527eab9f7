"""The files that `report=True` and `profile=True` write."""

from __future__ import annotations

import collections
import contextlib
import cProfile
from collections.abc import Iterator
from pathlib import Path

import onnx_ir as ir

from atenforge.converters.dropin.options import TorchOptions
from atenforge.converters.errors import ExportError


@contextlib.contextmanager
def profiled(options: TorchOptions) -> Iterator[None]:
    if not options.profile:
        yield
        return
    with cProfile.Profile() as profiler:
        yield
    profiler.dump_stats(_path(options, "atenforge_export.prof"))


def report(options: TorchOptions, outcome: ir.Model | ExportError) -> None:
    if not options.report:
        return
    if isinstance(outcome, ExportError):
        lines = ["# The export failed", "", *(f"    {line}" for line in str(outcome).splitlines())]
    else:
        counts = collections.Counter(node.op_type for node in outcome.graph.all_nodes())
        rows = (f"| {op} | {count} |" for op, count in counts.most_common())
        lines = ["# The export succeeded", "", "| ONNX op | Nodes |", "|---|---|", *rows]
    _path(options, "atenforge_export.md").write_text("\n".join([*lines, ""]), encoding="utf-8")


def _path(options: TorchOptions, name: str) -> Path:
    Path(options.artifacts_dir).mkdir(parents=True, exist_ok=True)
    return Path(options.artifacts_dir, name)
