"""Runs the Python examples of each page in order, parses its commands, and follows its links."""

import re
import shlex
from pathlib import Path

import pytest

from atenforge.cli.main import build_parser
from atenforge.ops.runtimes.choice import parse_target

DOCS = Path(__file__).absolute().parent
PAGES = [DOCS.parent / "README.md", DOCS.parent / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    for needed in re.findall(r"# Needs ONNX Runtime (\d+)\.(\d+)", page.read_text(encoding="utf-8")):
        if parse_target().predates(tuple(map(int, needed))):
            pytest.skip("the examples need a newer ONNX Runtime")
    monkeypatch.chdir(tmp_path)
    # From a file, since TorchScript and the capture read a function's source.
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")))
    exec(compile(script.read_text(), script, "exec"), {"__name__": "example"})


def test_commands_parse():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("atenforge ")]
    assert len(commands) > 5
    assert all(build_parser().parse_args(command).run for command in commands)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
            path = page.parent / target if target else page
            assert path.is_file(), f"{page.name}: {target}"
            text = path.read_text(encoding="utf-8") if anchor else ""
            headings = [heading.lower().replace(" ", "-") for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)]
            assert not anchor or anchor in headings, f"{page.name}: {target}#{anchor}"
