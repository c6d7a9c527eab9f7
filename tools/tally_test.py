import json

from atenforge.tools.tally import add_to_total, count


def event(tmp_path, status, cases):
    report = tmp_path / "test.xml"
    report.write_text(f"<testsuite>{cases}</testsuite>")
    outputs = [{"name": "test.xml", "uri": report.as_uri()}]
    return json.dumps({"testResult": {"status": status, "testActionOutput": outputs}})


def test_counts_cases_by_outcome(tmp_path):
    cases = "<testcase/><testcase/><testcase><failure/></testcase><testcase><skipped/></testcase>"
    assert count(["{}", event(tmp_path, "FAILED", cases)]) == {"passed": 2, "failed": 1, "skipped": 1}


def test_a_target_that_dies_is_a_failure(tmp_path):
    assert count([event(tmp_path, "TIMEOUT", "<testcase/>")]) == {"passed": 1, "failed": 1}


def test_a_run_keeps_its_count_when_the_next_overwrites_its_report(tmp_path):
    add_to_total(tmp_path / "total", count([event(tmp_path, "PASSED", "<testcase/><testcase/>")]))
    total = add_to_total(tmp_path / "total", count([event(tmp_path, "FAILED", "<testcase><error/></testcase>")]))
    assert total == {"passed": 2, "failed": 1}
