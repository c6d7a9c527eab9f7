"""`atenforge report`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from atenforge.cli.files import replacing
from atenforge.cli.terminal import verdict
from atenforge.conformance.reports.changes import compare_runs
from atenforge.conformance.reports.html import render_html
from atenforge.conformance.reports.markdown import render_markdown
from atenforge.conformance.reports.summary import grouped, headline
from atenforge.conformance.reports.totals import with_totals
from atenforge.conformance.results_file import ResultsError, Row, read_results

_RENDERERS = {".html": render_html, ".md": render_markdown}
_LINES_SHOWN = 20


def add_parser(commands: Any) -> None:
    summary = "Turn conformance results into a page or a table, or compare two runs."
    epilog = "With --baseline, exits with 1 if a sample does worse than it did there."
    parser = commands.add_parser("report", help=summary, description=summary, epilog=epilog)
    parser.add_argument("results", nargs="+", type=Path, help="results files, or folders such as bazel-testlogs")
    parser.add_argument("--baseline", action="append", type=Path, metavar="RESULTS", help="an earlier run")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a .html page or a .md table to write")
    parser.add_argument("--totals-into", type=Path, metavar="PAGE", help="a Markdown page with marks for the table")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    if options.output and options.output.suffix not in _RENDERERS:
        raise ResultsError(f"{options.output}: the output's name must end in .html or .md")
    rows = read_results(options.results)
    changes = compare_runs(read_results(options.baseline), rows) if options.baseline else None
    if options.output:
        with replacing(options.output) as file:
            file.write(_RENDERERS[options.output.suffix](rows, changes))
    if options.totals_into:
        _write_totals(options.totals_into, rows)
    print(headline(rows))
    if changes is None:
        return 0
    lines = [f"{len(changes.broke)} broke, {len(changes.fixed)} fixed, {changes.missing} no longer run"]
    for word, changed in (("broke", changes.broke), ("fixed", changes.fixed)):
        ops = sorted(grouped(changed, lambda row: row.op).items())
        lines += [
            f"  {word}: {op} in {', '.join(dict.fromkeys(r.dtype for r in of_op))}" for op, of_op in ops[:_LINES_SHOWN]
        ]
        lines += [f"  {word}: {len(ops) - _LINES_SHOWN} more ops"] * (len(ops) > _LINES_SHOWN)
    print(verdict("\n".join(lines), ok=not changes.broke))
    return int(bool(changes.broke))


def _write_totals(path: Path, rows: Sequence[Row]) -> None:
    try:
        page = with_totals(path.read_text(encoding="utf-8"), rows)
    except (OSError, UnicodeDecodeError, ResultsError) as error:
        raise ResultsError(f"can't put the totals into {path}: {error}") from error
    with replacing(path) as file:
        file.write(page)
