"""`atenforge check`."""

from __future__ import annotations

import argparse
from typing import Any

import atenforge
from atenforge.cli.model_options import add_model_options, model_arguments
from atenforge.cli.terminal import progress, verdict


def add_parser(commands: Any) -> None:
    summary = "List everything that would stop an export or leave the device, and write nothing."
    parser = commands.add_parser(
        "check", help=summary, description=summary, epilog="Exits with 1 if anything would stop it."
    )
    add_model_options(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    with progress(f"checking {options.model}"):
        report = atenforge.check(**model_arguments(options))
    print(report.to_json() if options.json else verdict(str(report), ok=report.ok))
    return int(not report.ok)
