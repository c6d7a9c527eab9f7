"""Results as one self-contained page."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from atenforge.conformance.reports.changes import Changes
from atenforge.conformance.reports.summary import counted, dtypes_of, grouped, passes
from atenforge.conformance.results_file import Row


def render_html(rows: Sequence[Row], changes: Changes | None = None) -> str:
    inapplicable, rows = len(rows) - len(counted(rows)), counted(rows)
    change = {id(row): name for name in ("broke", "fixed") for row in getattr(changes, name, ())}
    groups = grouped(rows, lambda row: (row.family, row.op, row.dtype, row.mode, row.device, row.pins))
    data = {
        "dtypes": dtypes_of(rows),
        "inapplicable": inapplicable,
        "compared": changes is not None,
        "groups": [
            [
                *key,
                passes(group),
                len(group),
                [_note(r, change) for r in group if r.outcome != "passed" or id(r) in change],
            ]
            for key, group in sorted(groups.items())
        ],
    }
    # The page puts these strings into text nodes only; without "<", none can end the script that holds them.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Path(__file__).with_name("page.html").read_text(encoding="utf-8").replace("RESULTS_AS_JSON", embedded)


def _note(row: Row, change: dict[int, str]) -> dict[str, Any]:
    return {
        "sample": row.sample,
        "outcome": row.outcome,
        "stage": row.stage,
        "message": row.message,
        "change": change.get(id(row)),
    }
