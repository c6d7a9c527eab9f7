"""`atenforge ops`."""

from __future__ import annotations

import argparse
import warnings
from typing import Any

from atenforge.cli.terminal import progress


def add_parser(commands: Any) -> None:
    summary = "Say whether an op is supported, and in which dtypes."
    parser = commands.add_parser("ops", help=summary, description=summary, epilog="Exits with 1 if one is not.")
    parser.add_argument(
        "names",
        nargs="*",
        metavar="OP",
        help="such as softplus, torch.linalg.inv or aten::add.Tensor (default: list all)",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    with progress("reading the ops' metadata"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from atenforge.conformance.reports.catalogue import Catalogue

        catalogue = Catalogue()
    if not options.names:
        print("\n".join(catalogue.names()))
    answers = [catalogue.answer(name) for name in options.names]
    for _, text in answers:
        print(text)
    return int(not all(supported for supported, _ in answers))
