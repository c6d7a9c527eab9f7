"""`atenforge conform`."""

from __future__ import annotations

import argparse
import logging
import re
import warnings
from pathlib import Path
from typing import Any

from atenforge.cli.files import replacing
from atenforge.cli.terminal import verdict
from atenforge.conformance.reports.summary import counted, headline
from atenforge.conformance.results_file import FILE_NAME, ResultsError
from atenforge.conformance.devices import DEVICES

_FAILURES_SHOWN = 20


def add_parser(commands: Any) -> None:
    summary = "Test the lowerings against the installed torch and ONNX Runtime, and write the results."
    parser = commands.add_parser("conform", help=summary, description=summary, epilog="Exits with 1 if any fails.")
    parser.add_argument("--family", action="append", help="such as elementwise or nn/conv (default: all)")
    parser.add_argument("--only", type=_pattern, default="", metavar="REGEX", help="on names such as add-float32")
    parser.add_argument("--exhaustive", action="store_true", help="run every sample, not a fixed subset")
    parser.add_argument("--device", choices=DEVICES, default="cpu", help="what runs the models")
    parser.add_argument("--opset", type=int, choices=range(18, 24), default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=Path(FILE_NAME), help="(default: %(default)s)")
    parser.set_defaults(run=run)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from atenforge.conformance.families import installed_families
    from atenforge.conformance.session import Session
    from atenforge.conformance.subjects import subjects

    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    families = installed_families()
    if unknown := set(options.family or ()) - families.keys():
        raise ResultsError(f"there is no family {unknown.pop()}: choose from {', '.join(families)}")
    work = [
        (family, subject, dtype)
        for family in options.family or families
        for case in families[family]
        for subject in subjects(case)
        for dtype in subject.dtypes
        if options.only.search(subject.test_id(dtype))
    ]
    if not work:
        raise ResultsError(f"no op and dtype matches {options.only.pattern!r}")
    rows, failures = [], 0
    with (
        replacing(options.output) as file,
        Session(options.exhaustive, seed=options.seed, opset=options.opset, device=options.device) as session,
    ):
        for item in tqdm(work, unit="op", leave=False, disable=None):
            for result in session.run(*item):
                rows.append(result.row)
                file.write(result.row.line())
                failures += result.row.outcome == "failed"
                if result.row.outcome == "failed" and failures <= _FAILURES_SHOWN:
                    tqdm.write(str(result))
    print(verdict(f"{headline(counted(rows))}. Wrote {options.output}.", ok=not failures))
    return int(bool(failures))
