"""Markdown's tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from atenforge.conformance.reports.summary import passes
from atenforge.conformance.results_file import Row


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [f"|{'|'.join(cells)}|" for cells in (head, ["---"] * len(head), *rows)]


def tally(rows: Sequence[Row]) -> str:
    return "" if not rows else "✓" if passes(rows) == len(rows) else f"{passes(rows)}/{len(rows)}"


def escaped(text: str) -> str:
    """An underscore between two letters is no markup."""
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
