"""`atenforge verify`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import atenforge
from atenforge.cli.model_options import add_model_options, model_arguments
from atenforge.cli.terminal import progress, verdict


def add_parser(commands: Any) -> None:
    summary = "Compare a model's export with PyTorch, and find the first op that diverges."
    parser = commands.add_parser("verify", help=summary, description=summary, epilog="Exits with 1 on a mismatch.")
    add_model_options(parser)
    parser.add_argument(
        "--reproduction-dir",
        type=Path,
        default=Path("atenforge-mismatch"),
        metavar="FOLDER",
        help="where a script that reproduces a mismatch goes (default: %(default)s)",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    with progress(f"verifying {options.model}"):
        report = atenforge.verify(**model_arguments(options), reproduction_dir=options.reproduction_dir)
    print(verdict(str(report), ok=report.ok))
    return int(not report.ok)
