import pytest
import torch

from atenforge.conformance import OpCase, sample
from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.results_file import ResultsError
from atenforge.conformance.spec.expectations_file import ExpectationsFile
from atenforge.conformance.spec.subjects import subjects
from atenforge.ops import lowers

library = torch.library.Library("planted", "DEF")
library.define("double(Tensor x) -> Tensor")
library.impl("double", lambda x: x + x, "CompositeExplicitAutograd")
lowers("planted::double")(lambda g, x: x + x if x.rank == 1 else x)
CASE = OpCase(
    "my double", samples=lambda make: [sample(make(3)), sample(make(3, 2))], op=torch.ops.planted.double.default
)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "known.toml").write_bytes(text.encode(encoding))
        return ExpectationsFile(tmp_path / "known.toml")

    return read


def xfail(tests, stage="mismatch", head="version = 1"):
    return f'{head}\n[[xfail]]\nreason = "known, née unknown"\nstage = "{stage}"\ntests = [{tests}]\n'


@pytest.mark.parametrize(
    ("text", "outcomes"),
    [
        ("version = 1", ["passed", "failed"]),
        (xfail('"my double-float32 static 1"'), ["passed", "xfailed"]),
        (xfail('"*-float32  static  1 7 "'), ["passed", "xfailed"]),
        (xfail('"my double-float32 dynamic 1"'), ["passed", "failed"]),
        (xfail('"my double-float32 static 1"', "load"), ["passed", "failed"]),
        (xfail('"my double-*"'), ["failed", "xfailed"]),
        (xfail('"* static 1"', head='version = 1\nwhen = { device = "cpu", seed = 0 }'), ["passed", "xfailed"]),
        ('version = 1\n[[skip]]\nreason = "hangs"\ntests = ["* static"]', ["skipped", "skipped"]),
    ],
)
def test_a_file_s_entries_are_strict(read, text, outcomes):
    with Harness(exhaustive=True, modes=["static"], expectations=read(text)) as harness:
        assert [result.row.outcome for result in harness.run("", *subjects(CASE), torch.float32)] == outcomes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(read, encoding):
    file = read(xfail('"add-*"').replace("\n", "\r\n"), encoding)
    assert file.expectation("add-int8", "static", 0).scope.reason == "known, née unknown"


def test_a_file_for_another_run_is_refused(read):
    file = read('version = 1\n[when]\ndevice = "cuda"\nopset = 20')
    with pytest.raises(ResultsError, match=r"known.toml is for device cuda, not cpu$"), Harness(expectations=file):
        pass


def test_a_name_that_matches_nothing_is_found(read):
    assert read(xfail('"add-*", "ad-int8 static"')).unmatched_patterns(["add-int8"]) == ["ad-int8"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "must begin with `version = 1`"),
        ("version = 2", "needs a newer atenforge"),
        ("version = 1\n[[xfail]\n", "line 2"),
        ("version = 1\n[[xfails]]\n", "unknown key 'xfails'"),
        ("version = 1\n[xfail]\n", "xfail must be an array"),
        ("version = 1\nxfail = [1]\n", "number 1 must be a table"),
        ("version = 1\nwhen = { seed = '0' }", "seed must be a whole number"),
        ('version = 1\n[[xfail]]\nreason = "r"\ntests = []', "has no stage"),
        ('version = 1\n[[skip]]\nreason = " "\ntests = []', "needs a reason"),
        (xfail('"add-int8"', "wrong"), "has the stage 'wrong'"),
        (xfail("3"), "lists 3"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, words):
    with pytest.raises(ResultsError, match=r"known\.toml") as refusal:
        read(text)
    assert words in str(refusal.value)
