"""The options by which `conform` and `test-data` choose cases."""

from __future__ import annotations

import argparse
import logging
import re
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

from atenforge.conformance.results_file import ResultsError

if TYPE_CHECKING:
    from atenforge.conformance.spec.families import OpTest

Test = TypeVar("Test")


def add_case_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--family", action="append", help="such as elementwise or nn/conv (default: all)")
    parser.add_argument("--only", type=_pattern, default="", metavar="REGEX", help="on names such as add-float32")
    parser.add_argument("--exhaustive", action="store_true", help="take every sample, not a fixed subset")
    parser.add_argument("--opset", type=int, choices=range(11, 29), default=20, metavar="11..28")
    parser.add_argument("--seed", type=int, default=0)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def every_op_test(options: argparse.Namespace) -> dict[str, OpTest]:
    """Of all families, by names such as `add-float32`."""
    from atenforge.conformance.spec.families import installed_families, op_tests

    warnings.simplefilter("ignore")  # The samples make PyTorch warn of much.
    logging.disable(logging.CRITICAL)
    families = installed_families()
    if unknown := set(options.family or ()) - families.keys():
        raise ResultsError(f"there is no family {unknown.pop()}: choose from {', '.join(families)}")
    return op_tests(families)


def in_chosen_families(tests: Mapping[str, OpTest], options: argparse.Namespace) -> dict[str, OpTest]:
    return {name: test for name, test in tests.items() if not options.family or test.family in options.family}


def matching(tests: Mapping[str, Test], options: argparse.Namespace) -> list[Test]:
    if chosen := [test for name, test in tests.items() if options.only.search(name)]:
        return chosen
    raise ResultsError(f"no op and dtype matches {options.only.pattern!r}")
