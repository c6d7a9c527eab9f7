import dataclasses
import json
import re
from pathlib import Path

import pytest

from atenforge.cli.main import main
from atenforge.conformance.results_file import Row, read_results

# As format version 1 writes it. Every later version must still read this line.
VERSION_1 = (
    '{"format": "atenforge.results", "version": 1, "family": "elementwise", "op": "add", "overloads": '
    '["aten.add.Tensor"], "dtype": "float32", "mode": "static", "sample": 0, "seed": 0, "device": "cpu", '
    '"reference": "cpu", "torch": '
    '"2.13.0", "onnxruntime": "1.32.0", "opset": 20, "outcome": "failed", "stage": "mismatch", "error": "inf", '
    '"message": "off"}\n'
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *changes):
    base = Row(**{k: v for k, v in json.loads(VERSION_1).items() if k not in ("format", "version")} | {"error": None})
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(dataclasses.replace(base, **change).line() for change in changes))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_is_read(encoding):
    Path("old.jsonl").write_text(VERSION_1 + "\n", encoding=encoding, newline="\r\n")
    (row,) = read_results([Path("old.jsonl")])
    assert row.error == float("inf")
    assert json.loads(row.line()) == json.loads(VERSION_1) | {"version": 2, "device_version": ""}


def test_the_table_shows_fractions_and_reasons():
    write(
        "logs/results.jsonl",
        {"outcome": "passed"},
        {"outcome": "passed", "dtype": "int8"},
        {"outcome": "xfailed", "dtype": "int8", "sample": 1, "message": "a | b <i>"},
        {"outcome": "inapplicable", "dtype": "bool"},
    )
    assert main(["report", "logs", "-o", "table.md"]) == 0
    table = Path("table.md").read_text()
    assert "2 of 3 samples passed (66.67%), 1 xfailed; 1 more are inapplicable" in table
    assert "|add|✓|1/2|a \\| b \\<i\\>|" in table


def test_the_totals_replace_only_what_is_between_their_marks(capsys):
    write(
        "run.jsonl",
        {"outcome": "passed"},
        {"outcome": "passed", "message": "judged by the float64 result"},
        {"outcome": "inapplicable"},
        {"outcome": "xfailed", "op": "nn.Linear", "mode": "dynamic"},
    )
    Path("page.md").write_text("Before\n<!-- atenforge report: totals -->\nstale\n<!-- end of totals -->\nAfter\n")
    assert main(["report", "run.jsonl", "--totals-into", "page.md"]) == 0
    page = Path("page.md").read_text()
    assert (page[:7], page[-7:], "stale" in page) == ("Before\n", "\nAfter\n", False)
    assert "| `static` | 2 | 2 (100.00%) | 1 | 0 | 0 | 0 | 1 |" in page
    assert "| Modules, `dynamic` | 1 | 0 (0.00%) | 0 | 1 | 0 | 0 | 0 |" in page
    Path("page.md").write_text("precious")
    assert main(["report", "run.jsonl", "--totals-into", "page.md"]) == 1
    assert "it needs the lines" in capsys.readouterr().err
    assert Path("page.md").read_text() == "precious"


def test_names_and_messages_cannot_leave_the_page_s_data():
    hostile = "</script><script>alert(1)</script><!--"
    write("run.jsonl", {"op": hostile, "message": hostile})
    assert main(["report", "run.jsonl", "-o", "page.html"]) == 0
    page = Path("page.html").read_text()
    (group,) = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["groups"]
    assert (group[1], group[-1][0]["message"]) == (hostile, hostile)
    assert "innerHTML" not in page
    assert not re.search(r"\b(src|href)=", page)


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        ("passed", "failed", 1, "broke: add in float32"),
        ("passed", "xfailed", 1, "1 broke"),
        ("passed", "fallback", 1, "1 broke"),
        ("xfailed", "fallback", 0, "1 fixed"),
        ("xfailed", "failed", 1, "1 broke"),
        ("failed", "failed", 0, "0 broke, 0 fixed"),
        ("failed", "passed", 0, "fixed: add in float32"),
    ],
)
def test_two_runs_are_compared(capsys, before, after, status, words):
    write("before.jsonl", {"outcome": before, "onnxruntime": "1.20.1"})
    write("after.jsonl", {"outcome": after})
    assert main(["report", "after.jsonl", "--baseline", "before.jsonl"]) == status
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ((VERSION_1 * 2)[:-40].encode(), "line 2: the file is cut short"),
        (b'{"case": "add"}\n', "not an atenforge results file"),
        (b"op,dtype\n", "not an atenforge results file"),
        (b"\x89PNG\r\n\xff", "not an atenforge results file"),
        (b"", "holds no results"),
        (VERSION_1.replace('"version": 1', '"version": 9').encode(), "needs a newer atenforge"),
        (VERSION_1.replace('"op": "add"', '"op": 3').encode(), "its op is missing or is not of type str"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_lost(capsys, content, words):
    Path("run.jsonl").write_bytes(content)
    Path("page.html").write_text("precious")
    assert main(["report", "run.jsonl", "-o", "page.html"]) == 1
    assert words in capsys.readouterr().err
    assert Path("page.html").read_text() == "precious"


def test_conform_writes_results_that_report_reads(capsys):
    assert (
        main(["conform", "--family", "shape", "--only", "^t-(bool|float32)$", "--mode=static", "--mode=backward"]) == 0
    )
    rows = read_results([Path("results.jsonl")])
    assert {row.mode for row in rows} == {"static", "backward"}
    assert {(row.op, row.dtype, row.outcome) for row in rows} == {("t", "bool", "passed"), ("t", "float32", "passed")}
    assert main(["conform", "--only", "no such op"]) == 1


def test_conform_holds_a_run_to_the_user_s_expectations(capsys):
    command = ["conform", "--only", "^t-bool$", "--expectations", "known.toml"]
    Path("known.toml").write_text('version = 1\n[[xfail]]\nreason = "old"\nstage = "run"\ntests = ["t-bool static 0"]')
    assert main(command) == 1
    assert "expected to fail at run (old), but it passed" in capsys.readouterr().out
    kept = Path("results.jsonl").read_text()
    Path("known.toml").write_text('version = 1\n[[skip]]\nreason = "typo"\ntests = ["t-boolean"]')
    assert main(command) == 1
    assert "no op and dtype is called 't-boolean'" in capsys.readouterr().err
    assert Path("results.jsonl").read_text() == kept


def test_conform_runs_random_shapes_on_a_provider_by_its_name(capsys):
    assert (
        main(["conform", "--random-shapes=2", "--only=relu-float32", "--device=CPUExecutionProvider", "--seed=7"]) == 0
    )
    assert "4 of 4 samples passed (100.00%). Seed 7." in capsys.readouterr().out
    assert main(["conform", "--device", "NoSuchExecutionProvider"]) == 1
    assert "has no NoSuchExecutionProvider" in capsys.readouterr().err


def test_version_1_s_pass_with_nodes_on_the_cpu_is_a_fallback():
    passed = json.loads(VERSION_1) | {"outcome": "passed", "stage": None, "error": None}
    Path("old.jsonl").write_text("\n".join(json.dumps(passed | {"message": m}) for m in ("on the CPU: Mod, Or", "")))
    rows = read_results([Path("old.jsonl")])
    assert [(row.outcome, row.message) for row in rows] == [("fallback", "not on the device: Mod, Or"), ("passed", "")]


def test_the_table_has_a_section_and_a_column_for_each_other_device():
    gpu = {"device": "gpu", "device_version": "Driver 3"}
    write(
        "run.jsonl",
        *({"outcome": "passed", "op": op} for op in ("add", "mod", "sin")),
        gpu | {"outcome": "passed"},
        gpu | {"outcome": "xfailed", "dtype": "int8", "message": "it saturates"},
        gpu | {"outcome": "fallback", "op": "mod", "message": "not on the device: Mod, Or"},
        gpu | {"outcome": "failed", "op": "sin"},
    )
    assert main(["report", "run.jsonl", "-o", "table.md"]) == 0
    lines = Path("table.md").read_text().splitlines()
    assert "3 of 3 samples passed" in lines[2]
    assert {"|op|float32|gpu|why not|", "|add|✓|✓||", "|mod|✓|CPU||", "|sin|✓|0/1||"} < set(lines)
    assert {"## On gpu", "|fallback|1|0|", "|it saturates|1|add|"} < set(lines)
    assert lines[lines.index("## On gpu") + 2].startswith("1 of 4 samples passed (25.00%), 1 right after a fallback")


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("torch.nn.functional.softplus", 0, "supported in float16, bfloat16, float32, float64\n"),
        ("aten::add.Tensor", 0, "int64, complex64"),
        ("relu_", 0, "converted as aten::relu: supported in"),
        ("softpuls", 1, "no such op. Did you mean softplus"),
        ("aten.convolution_backward", 0, "tested through the ops or gradients"),
        ("aten._fused_adam_", 1, "not supported"),
    ],
)
def test_ops_answers(capsys, name, status, words):
    assert main(["ops", name]) == status
    assert words in capsys.readouterr().out
