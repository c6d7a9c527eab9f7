"""Prints `N passed, N failed` over the test cases of Bazel runs, from their --build_event_json_file logs."""

from __future__ import annotations

import argparse
import collections
import json
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def count(events: Iterable[str]) -> collections.Counter[str]:
    """A target that fails with no failing case, as a crashed one does, counts as one failure."""
    tally: collections.Counter[str] = collections.Counter()
    for event in map(json.loads, events):
        if result := event.get("testResult"):
            reports = [file["uri"] for file in result.get("testActionOutput", []) if file["name"] == "test.xml"]
            paths = [Path(unquote(urlparse(uri).path)) for uri in reports if uri.startswith("file:")]
            cases = collections.Counter(_outcome(c) for path in paths for c in ElementTree.parse(path).iter("testcase"))
            if result["status"] != "PASSED":
                cases["failed"] = max(cases["failed"], 1)
            tally += cases
    return tally


def _outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    return "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"


def add_to_total(path: Path, tally: collections.Counter[str]) -> collections.Counter[str]:
    total = tally + collections.Counter(json.loads(path.read_text()) if path.exists() else {})
    path.write_text(json.dumps(total))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--running-total", type=Path, help="a file of earlier counts, which these are added to")
    parser.add_argument("--failed-steps", type=int, default=0, help="failures outside the tests, such as lint's")
    options = parser.parse_args()
    tally = count(line for log in options.logs for line in log.read_text().splitlines())
    if options.running_total:
        tally = add_to_total(options.running_total, tally)
    skipped = f", {tally['skipped']} skipped" if tally["skipped"] else ""
    print(f"{tally['passed']} passed, {tally['failed'] + options.failed_steps} failed{skipped}")


if __name__ == "__main__":
    main()
