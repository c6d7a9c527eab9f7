"""The part of the support table about devices other than the main one."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

from atenforge.conformance.reports.summary import dtypes_of, grouped, headline, passes, settings
from atenforge.conformance.reports.tables import escaped, table, tally
from atenforge.conformance.results_file import OFF_DEVICE, Row

LEGEND = "A device's column is for float32 where the op has it. *CPU* is right answers that needed a fallback."
_OPS_NAMED = 3
_NODES_NAMED = 12


def device_sections(by_device: Mapping[str, Sequence[Row]]) -> list[str]:
    return [line for device, rows in by_device.items() for line in _section(device, rows)]


def device_cell(of_op: Sequence[Row]) -> str:
    rows = [row for row in of_op if row.dtype == "float32"] or of_op
    if not (fallbacks := sum(row.outcome == "fallback" for row in rows)):
        return tally(rows)
    right = passes(rows) + fallbacks
    return "CPU" if right == len(rows) else f"{right}/{len(rows)} CPU"


def _section(device: str, rows: Sequence[Row]) -> list[str]:
    by_dtype = grouped(rows, lambda row: row.dtype)
    dtypes = dtypes_of(rows)
    outcomes = [outcome for outcome in ("passed", "fallback", "xfailed", "skipped", "failed") if _count(rows, outcome)]
    counts = [[outcome, *(f"{_count(by_dtype[dtype], outcome):,}" for dtype in dtypes)] for outcome in outcomes]
    lines = ["", f"## On {escaped(device)}", "", escaped(f"{headline(rows)}. They ran on {settings(rows)}."), ""]
    lines += table(["samples", *map(escaped, dtypes)], counts)
    left = [row for row in by_dtype.get("float32", ()) if row.outcome == "fallback"]
    if nodes := collections.Counter(op for row in left for op in row.message.removeprefix(OFF_DEVICE).split(", ")):
        commonest = ", ".join(f"{op} ({count:,})" for op, count in nodes.most_common(_NODES_NAMED))
        lines += ["", escaped(f"In float32, these nodes left the device in the most samples: {commonest}.")]
    if reasons := grouped((row for row in rows if row.outcome == "xfailed"), lambda row: row.message):
        ranked = sorted(reasons.items(), key=lambda item: (-len(item[1]), item[0]))
        cells = [[escaped(reason), f"{len(group):,}", _some_ops(group)] for reason, group in ranked]
        lines += ["", *table(["why not", "samples", "ops"], cells)]
    return lines


def _count(rows: Sequence[Row], outcome: str) -> int:
    return sum(row.outcome == outcome for row in rows)


def _some_ops(rows: Sequence[Row]) -> str:
    by_op = grouped(rows, lambda row: row.op)
    ops = sorted(by_op, key=lambda op: (-len(by_op[op]), op))
    return escaped(", ".join(ops[:_OPS_NAMED]) + f" and {len(ops) - _OPS_NAMED:,} more" * (len(ops) > _OPS_NAMED))
