"""`atenforge test-data`."""

from __future__ import annotations

import argparse
import collections
import contextlib
from pathlib import Path
from typing import Any

from atenforge.cli.case_options import add_case_options, every_op_test, in_chosen_families, matching
from atenforge.cli.files import new_folder
from atenforge.conformance.results_file import ResultsError

_OFFERED_MODES = ("static", "numerics", "dynamic", "backward")
_USUAL_MODES = ("static", "numerics", "dynamic")


def add_parser(commands: Any) -> None:
    summary = "Write cases as ONNX backend test data, for a runtime that has no Python."
    parser = commands.add_parser("test-data", help=summary, description=summary)
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    add_case_options(parser)
    parser.add_argument("--mode", action="append", choices=_OFFERED_MODES, help=f"(default: {', '.join(_USUAL_MODES)})")
    parser.add_argument("--runtime", default="onnx", help="what the files are made for (default: %(default)s)")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    with new_folder(options.folder) as folder:
        written, left_out = _write_tests(folder, options)
        reasons = "".join(f"\nLeft out {count:,}: {reason}." for reason, count in left_out.most_common())
        if not written:
            raise ResultsError(f"no sample could be written.{reasons}")
    print(f"Wrote {written:,} tests to {options.folder}.{reasons}")
    return 0


def _write_tests(folder: Path, options: argparse.Namespace) -> tuple[int, collections.Counter[str]]:
    """How many were written, and how many were left out for each reason."""
    from tqdm import tqdm

    from atenforge.conformance.backend_data.cases import LeftOut, Maker
    from atenforge.conformance.backend_data.layout import write_test
    from atenforge.conformance.harness.device_process import DeviceProcess
    from atenforge.conformance.harness.driver import require_target
    from atenforge.conformance.harness.selection import EXHAUSTIVE, QUICK
    from atenforge.conformance.spec.entries import MODES

    require_target(options.runtime, options.opset)
    ops = matching(in_chosen_families(every_op_test(options), options), options)
    written, left_out = 0, collections.Counter[str]()
    with contextlib.closing(DeviceProcess()) as cpu:
        cpu.require_device()
        quota = EXHAUSTIVE if options.exhaustive else QUICK
        modes = [mode for mode in MODES if mode in (options.mode or _USUAL_MODES)]
        maker = Maker(cpu, quota, modes, options.runtime, options.opset, options.seed)
        for op in tqdm(ops, unit="op", leave=False, disable=None):
            for test in maker.tests(op.subject, op.dtype):
                if isinstance(test, LeftOut):
                    left_out[test.reason] += 1
                else:
                    write_test(folder, test)
                    written += 1
    return written, left_out
