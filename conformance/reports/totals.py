"""A table of the outcomes in each mode, which is kept up to date inside a page that is otherwise written by hand."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence

from atenforge.conformance.reports.summary import grouped, settings
from atenforge.conformance.results_file import WEAKER_PASSES, ResultsError, Row

START, END = "<!-- atenforge report: totals -->", "<!-- end of totals -->"
_MODULE = re.compile(r"nn\.[A-Z]")  # As torch's module_db names them.


def with_totals(page: str, rows: Sequence[Row]) -> str:
    """The page, with the table in place of what stood between its two marks."""
    before, start, rest = page.partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise ResultsError(f"it needs the lines {START} and {END}, between which the table goes")
    return "\n\n".join([before + START, _table(rows), f"They ran on {settings(rows)}.", END + after])


def _table(rows: Sequence[Row]) -> str:
    of_modules = grouped(rows, lambda row: _MODULE.match(row.op) is not None)
    by_mode = [grouped(of_modules.get(is_module, []), lambda row: row.mode) for is_module in (False, True)]
    groups = {
        **{f"`{mode}`": group for mode, group in sorted(by_mode[0].items())},
        **{f"Modules, `{mode}`": group for mode, group in sorted(by_mode[1].items())},
        "All, in float32": [row for row in rows if row.dtype == "float32"],
        "All": rows,
    }
    head = ["Mode", "Samples", "Passed", "Of those, in a weaker way", "Xfailed", "Skipped", "Failed", "Inapplicable"]
    lines = [head, ["---"] * len(head), *([name, *_cells(group)] for name, group in groups.items() if group)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(rows: Sequence[Row]) -> list[str]:
    counts = collections.Counter(row.outcome for row in rows)
    total = len(rows) - counts["inapplicable"]
    weaker = sum(row.outcome == "passed" and row.message in WEAKER_PASSES for row in rows)
    others = [weaker, *(counts[outcome] for outcome in ("xfailed", "skipped", "failed", "inapplicable"))]
    return [f"{total:,}", f"{counts['passed']:,} ({counts['passed'] / max(total, 1):.2%})", *map("{:,}".format, others)]
