"""Runs test files under pytest, as Bazel's test encyclopedia asks: sharding, --test_filter, XML output, early exits.

Arguments that end in .py are the files. The others are absl flags, which a test file may define.
"""

from __future__ import annotations

import gc
import os
import re
import sys
from pathlib import Path

import pytest
from absl import flags


class BazelPlugin:
    def __init__(self, flag_arguments: list[str]) -> None:
        self._flag_arguments = flag_arguments
        self.has_tests = False
        self.was_cut_short = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self) -> None:
        """The first hook after a test file's import, and so after its flags are defined."""
        if not flags.FLAGS.is_parsed():
            try:
                flags.FLAGS([sys.argv[0], *self._flag_arguments])
            except flags.Error as error:
                pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """The filter is a regular expression, tried on a test's name and on its parameters' id."""
        pattern = re.compile(os.environ.get("TESTBRIDGE_TEST_ONLY", ""))
        wanted = [
            item for item in items if pattern.search(item.name) or pattern.search(item.name.partition("[")[2][:-1])
        ]
        shard, shards = (int(os.environ.get(*pair)) for pair in (("TEST_SHARD_INDEX", "0"), ("TEST_TOTAL_SHARDS", "1")))
        self.has_tests = bool(items)
        if items and not wanted:
            print(f"\nNo test here matches --test_filter={pattern.pattern}", file=sys.stderr)
        kept = wanted[shard::shards]
        config.hook.pytest_deselected(items=[*set(items).difference(kept)])
        items[:] = kept

    def pytest_keyboard_interrupt(self) -> None:
        """Also called for `pytest.exit`, whose status may be 0."""
        self.was_cut_short = True

    def pytest_collection_finish(self) -> None:
        """What was imported lives to the end, so the collector need never walk it."""
        gc.freeze()
        gc.enable()


def main(arguments: list[str]) -> int:
    if status_file := os.environ.get("TEST_SHARD_STATUS_FILE"):
        Path(status_file).touch()
    if unfinished := os.environ.get("TEST_PREMATURE_EXIT_FILE"):
        Path(unfinished).touch()
    files = [argument for argument in arguments if argument.endswith(".py") and not argument.startswith("-")]
    options = ["-q", "-rN", "--tb=short", "--import-mode=importlib", "-p", "no:cacheprovider", "--disable-warnings"]
    options += ["--rootdir=.", "--noconftest", "-c", os.devnull]
    options += ["-p", "no:logging"]  # Its handler would turn on torch's costly trace log.
    if report := os.environ.get("XML_OUTPUT_FILE"):
        options.append(f"--junitxml={report}")
    plugin = BazelPlugin([argument for argument in arguments if argument not in files])
    status = pytest.main([*options, *files], plugins=[plugin])
    if unfinished and not plugin.was_cut_short:
        Path(unfinished).unlink()
    # Bazel gives one filter to every target, so having no match is no failure of this one.
    return 0 if status == pytest.ExitCode.NO_TESTS_COLLECTED and plugin.has_tests else int(status)


if __name__ == "__main__":
    gc.disable()
    gc.set_threshold(20_000)
    sys.exit(main(sys.argv[1:]))
