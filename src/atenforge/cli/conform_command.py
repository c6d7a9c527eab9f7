"""`atenforge conform`."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from atenforge.cli.case_options import add_case_options, every_op_test, in_chosen_families, matching
from atenforge.cli.files import replacing
from atenforge.cli.terminal import verdict
from atenforge.conformance.devices.choice import BUILT_IN_DEVICES, DeviceChoice, parse_options
from atenforge.conformance.reports.summary import headline
from atenforge.conformance.results_file import FILE_NAME, ResultsError

if TYPE_CHECKING:
    from atenforge.conformance.harness.driver import Harness, Result

_FAILURES_SHOWN = 20


def add_parser(commands: Any) -> None:
    summary = "Test the lowerings against the installed torch and ONNX Runtime, and write the results."
    parser = commands.add_parser("conform", help=summary, description=summary, epilog="Exits with 1 if any fails.")
    add_case_options(parser)
    parser.add_argument("--random-shapes", type=_count, metavar="CALLS", help="run layers at random sizes instead")
    devices = f"what runs the models: {', '.join(BUILT_IN_DEVICES)}, an installed device, or a provider's full name"
    parser.add_argument("--device", default="cpu", help=f"{devices} (default: cpu)")
    parser.add_argument("--device-option", action="append", default=[], metavar="KEY=VALUE", help="for the device")
    parser.add_argument("--provider-library", metavar="FILE", help="the plug-in that holds the provider")
    parser.add_argument("--runtime", help="what the files are made for, as in export (default: what the device asks)")
    parser.add_argument("--reference", choices=("cpu", "cuda"), default="cpu", help="where PyTorch gives its answers")
    parser.add_argument(
        "--expectations", type=Path, metavar="FILE", help="a TOML file of the failures that you know of"
    )
    parser.add_argument("--contrib-ops", action="store_true", help="allow the runtime's own fused ops")
    parser.add_argument("--mode", action="append", help="such as static or backward (default: all)")
    parser.add_argument("-o", "--output", type=Path, default=Path(FILE_NAME), help="(default: %(default)s)")
    parser.set_defaults(run=run)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)


def run(options: argparse.Namespace) -> int:
    try:
        device = DeviceChoice(options.device, parse_options(options.device_option), options.provider_library)
    except ValueError as error:
        raise ResultsError(str(error)) from None

    from tqdm import tqdm

    from atenforge.conformance.harness.driver import Harness
    from atenforge.conformance.spec.expectations_file import ExpectationsFile

    if options.random_shapes and (options.family or options.exhaustive or options.reference != "cpu"):
        raise ResultsError("--random-shapes does not go with --family, --exhaustive or --reference")
    expectations = options.expectations and ExpectationsFile(options.expectations)
    names = ("exhaustive", "seed", "opset", "contrib_ops", "reference", "runtime")
    settings = {name: getattr(options, name) for name in names} | ({"modes": options.mode} if options.mode else {})
    settings |= {"device": device.name, "device_options": device.options, "provider_library": device.library}
    rows, failures = [], 0
    with replacing(options.output) as file, Harness(expectations=expectations, **settings) as harness:
        for test in tqdm(_chosen_tests(harness, options), unit="op", leave=False, disable=None):
            for result in test():
                rows.append(result.row)
                file.write(result.row.line())
                failures += result.row.outcome == "failed"
                if result.row.outcome == "failed" and failures <= _FAILURES_SHOWN:
                    tqdm.write(str(result))
    seed = f" Seed {options.seed}." if options.random_shapes else ""
    print(verdict(f"{headline(rows)}.{seed} Wrote {options.output}.", ok=not failures))
    return int(bool(failures))


def _chosen_tests(harness: Harness, options: argparse.Namespace) -> Sequence[Callable[[], Iterable[Result]]]:
    from atenforge.conformance.random_shapes import search

    ops = every_op_test(options)
    if harness.expectations and (idle := harness.expectations.unmatched_patterns(ops.keys() | search.TESTS.keys())):
        raise ResultsError(f"{options.expectations}: no op and dtype is called {idle[0]!r}; names are like add-float32")
    if options.random_shapes:
        tests = {name: functools.partial(search.run, harness, name, options.random_shapes) for name in search.TESTS}
    else:
        tests = {name: functools.partial(harness.run, *op) for name, op in in_chosen_families(ops, options).items()}
    return matching(tests, options)
