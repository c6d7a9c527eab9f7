"""The `atenforge` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import atenforge
from atenforge.cli import (
    backend_data_command,
    check_command,
    conform_command,
    export_command,
    ops_command,
    report_command,
    verify_command,
)
from atenforge.conformance.results_file import ResultsError
from atenforge.converters.errors import ExportError

# Each has `add_parser(commands)`, which sets `run` to a function from the options to the exit status.
_COMMANDS = (
    export_command,
    check_command,
    verify_command,
    ops_command,
    conform_command,
    report_command,
    backend_data_command,
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="atenforge", description=atenforge.__doc__)
    parser.add_argument("--version", action="version", version=f"atenforge {atenforge.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        return int(options.run(options))
    except (ExportError, ResultsError) as error:
        print(f"atenforge: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
