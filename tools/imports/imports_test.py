"""Holds every library to the rules for imports, and shows on planted faults that the rules catch them."""

import json
from pathlib import Path

import pytest

from atenforge.tools.imports.rules import Library, find_circle, read_imports, undeclared_imports

HERE = Path(__file__).absolute().parent
LIBRARIES = [Library(**entry) for entry in json.loads((HERE / "libraries.json").read_text())]
IMPORTS = read_imports({path: (HERE.parents[1] / path).read_text("utf-8") for x in LIBRARIES for path in x.srcs})


def test_the_whole_product_is_read():
    assert {"atenforge.cli.main", "atenforge.converters.api", "atenforge.ops.shape.cases"} <= IMPORTS.keys()


def test_there_is_no_circle():
    circle = find_circle(IMPORTS)
    assert not circle, " imports ".join(circle)


def test_every_import_is_declared():
    if faults := list(undeclared_imports(LIBRARIES, IMPORTS)):
        pytest.fail("\n".join(faults), pytrace=False)


def test_a_family_depends_on_no_more_than_it_needs():
    deps = {library.label: library.deps for library in LIBRARIES}
    pending, reached = ["//ops:cases"], set()
    while pending:
        reached.add(label := pending.pop())
        pending += set(deps[label]) - reached
    unneeded = {
        "//conformance/reports:reports",
        "//converters/diagnose:diagnose",
        "//converters/frontends/torchscript:torchscript",
        "//converters:converters",
    }
    assert unneeded <= deps.keys()
    assert not unneeded & reached


@pytest.mark.parametrize(
    ("text", "is_circle"),
    [
        ("import atenforge.p.a", True),
        ("from atenforge.p import a", True),
        ("from .a import name", True),
        ("def f():\n    from ..p import a", True),
        ("if TYPE_CHECKING:\n    import atenforge.p.a", False),
        ("if TYPE_CHECKING:\n    pass\nelse:\n    import atenforge.p.a", True),
    ],
)
def test_a_planted_circle(text, is_circle):
    assert bool(find_circle(read_imports({"p/a.py": "import atenforge.p.b", "p/b.py": text}))) == is_circle


@pytest.mark.parametrize(
    ("module", "is_declared"), [("mid.m", True), ("mid.inner.i", True), ("low.x", False), ("absent", False)]
)
def test_a_planted_import(module, is_declared):
    libraries = [
        Library("//top:top", ["top/t.py"], ["//mid:mid"]),
        Library("//mid:mid", ["mid/m.py"], ["//mid/inner:inner", "//low:low"]),
        Library("//mid/inner:inner", ["mid/inner/i.py"], []),
        Library("//low:low", ["low/x.py"], []),
    ]
    sources = {path: "" for library in libraries for path in library.srcs} | {"top/t.py": f"import atenforge.{module}"}
    assert len(list(undeclared_imports(libraries, read_imports(sources)))) == (0 if is_declared else 1)
