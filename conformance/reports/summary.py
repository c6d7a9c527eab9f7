"""Results grouped by op and dtype."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from atenforge.conformance.results_file import WEAKER_PASSES, Row

Key = TypeVar("Key", bound=Hashable)
_DTYPE_ORDER = "float32 float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64".split()


def counted(rows: Iterable[Row]) -> list[Row]:
    """Without the samples for which PyTorch has nothing to match."""
    return [row for row in rows if row.outcome != "inapplicable"]


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def dtypes_of(rows: Iterable[Row]) -> list[str]:
    present = {row.dtype for row in rows}
    return [dtype for dtype in _DTYPE_ORDER if dtype in present] + sorted(present.difference(_DTYPE_ORDER))


def passes(rows: Iterable[Row]) -> int:
    return sum(row.outcome == "passed" for row in rows)


def headline(rows: Sequence[Row]) -> str:
    counts = collections.Counter(row.outcome for row in rows)
    words = {"fallback": "right after a fallback", "failed": "failed", "xfailed": "xfailed", "skipped": "skipped"}
    others = "".join(f", {counts[outcome]:,} {words[outcome]}" for outcome in words if counts[outcome])
    total = len(rows) - counts["inapplicable"]
    share = counts["passed"] / max(total, 1)
    text = f"{counts['passed']:,} of {total:,} samples passed ({share:.2%}){others}"
    messages = collections.Counter(row.message for row in rows)
    text += "".join(f"; {messages[note]:,} {note}" for note in WEAKER_PASSES if messages[note])
    return text + f"; {counts['inapplicable']:,} more are inapplicable" * bool(counts["inapplicable"])


def settings(rows: Iterable[Row]) -> str:
    return "; ".join(sorted({f"{_device(row)}, {row.pins}" for row in rows}))


def _device(row: Row) -> str:
    return f"{row.device} ({row.device_version})" if row.device_version else row.device
