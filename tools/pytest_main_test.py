import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

SUITE = """
import pytest
from absl import flags

WORD = flags.DEFINE_string("word", "default", "")

@pytest.mark.parametrize("case", ["add-float32", "add-int8", "sub-float32"])
def test_op(case):
    assert WORD.value != "fail"
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "suite.py").write_text(SUITE)

    def run(*flags, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TEST", "PYTEST"))}
        environment = inherited | {"XML_OUTPUT_FILE": "report.xml", **variables}
        command = [sys.executable, "-m", "atenforge.tools.pytest_main", "suite.py", *flags]
        status = subprocess.run(command, cwd=tmp_path, env=environment).returncode
        return status, [case.get("name") for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase")]

    return run


def test_shards_part_the_cases(run, tmp_path):
    sharding = {"TEST_TOTAL_SHARDS": "2", "TEST_SHARD_STATUS_FILE": "sharded"}
    assert run(TEST_SHARD_INDEX="0", **sharding) == (0, ["test_op[add-float32]", "test_op[sub-float32]"])
    assert run(TEST_SHARD_INDEX="1", **sharding) == (0, ["test_op[add-int8]"])
    assert (tmp_path / "sharded").exists()


def test_the_filter_picks_cases(run):
    assert run(TESTBRIDGE_TEST_ONLY="^add-int8$") == (0, ["test_op[add-int8]"])


def test_a_filter_may_leave_a_target_or_a_shard_nothing_to_run(run, capfd):
    assert run(TESTBRIDGE_TEST_ONLY="int8", TEST_TOTAL_SHARDS="2", TEST_SHARD_INDEX="1") == (0, [])
    assert run(TESTBRIDGE_TEST_ONLY="nothing") == (0, [])
    assert "No test here matches --test_filter=nothing" in capfd.readouterr().err


def test_a_file_without_tests_fails(run, tmp_path):
    (tmp_path / "suite.py").write_text("")
    assert run(TESTBRIDGE_TEST_ONLY="nothing")[0] != 0


def test_flags_reach_the_tests(run):
    assert run("--word=fail")[0] == 1
    assert run("--misspelt=1")[0] != 0


@pytest.mark.parametrize(
    ("body", "passes"), [("pass", True), ("os._exit(0)", False), ("pytest.exit('enough', returncode=0)", False)]
)
def test_an_exit_half_way_is_no_pass(tmp_path, body, passes):
    """Through this target's own launcher, since that is what turns the file into a status."""
    (tmp_path / "suite.py").write_text(f"import os, pytest\ndef test_planted():\n    {body}\n")
    environment = os.environ | {
        "TESTBRIDGE_TEST_ONLY": "^test_planted$",
        "TEST_PREMATURE_EXIT_FILE": str(tmp_path / "unfinished"),
        "XML_OUTPUT_FILE": "",
    }
    command = [os.environ["TEST_BINARY"], tmp_path / "suite.py"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode == 0) == passes, result.stdout
    assert ("exited before its tests had finished" in result.stderr) != passes


def test_the_host_s_packages_are_out_of_sight():
    assert all("pin_" in path or ".runfiles" in path for path in sys.path), sys.path
