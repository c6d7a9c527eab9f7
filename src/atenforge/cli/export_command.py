"""`atenforge export`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import atenforge
from atenforge.cli.model_options import add_model_options, model_arguments
from atenforge.cli.terminal import progress, verdict
from atenforge.converters.errors import ExportError


def add_parser(commands: Any) -> None:
    summary = "Write a model as an ONNX file, or list what stands in the way."
    parser = commands.add_parser("export", help=summary, description=summary)
    add_model_options(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the file to write")
    parser.add_argument("--verify", action="store_true", help="compare with PyTorch before writing")
    parser.add_argument(
        "--external-data", action="store_true", help="write the weights to FILE.data, as is always done above 2 GB"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    if options.output.resolve() == Path(options.model).resolve():
        raise ExportError(f"{options.output} is the model itself: choose another output")
    with progress(f"exporting {options.model}"):
        program = atenforge.export(
            **model_arguments(options), f=options.output, external_data=options.external_data, verify=options.verify
        )
    verified = "; it matches PyTorch" if options.verify else ""
    print(verdict(f"Wrote {options.output} ({len(program.model.graph)} nodes){verified}.", ok=True))
    return 0
