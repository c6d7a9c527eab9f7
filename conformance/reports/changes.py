"""What broke, and what was fixed, between two runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from atenforge.conformance.results_file import Row

_RANK = {"passed": 3, "fallback": 2, "xfailed": 1, "skipped": 1, "failed": 0}


@dataclasses.dataclass(frozen=True)
class Changes:
    """Rows of the later run."""

    broke: Sequence[Row]
    fixed: Sequence[Row]
    missing: int  # Samples that only the earlier run has.


def compare_runs(before: Sequence[Row], after: Sequence[Row]) -> Changes:
    """Devices and pins may differ: that is what one compares. A sample that is new has broken if it fails."""
    earlier, later = _worst(before), _worst(after)
    broke, fixed = [], []
    for key, row in later.items():
        rank = _RANK[earlier[key].outcome] if key in earlier else 1
        if _RANK[row.outcome] < rank:
            broke.append(row)
        elif key in earlier and _RANK[row.outcome] > max(rank, _RANK["xfailed"]):
            fixed.append(row)
    return Changes(broke, fixed, len(earlier.keys() - later.keys()))


def _worst(rows: Sequence[Row]) -> dict[tuple[object, ...], Row]:
    ranked = sorted((row for row in rows if row.outcome in _RANK), key=lambda row: -_RANK[row.outcome])
    return {(row.op, row.dtype, row.mode, row.sample, row.seed): row for row in ranked}
