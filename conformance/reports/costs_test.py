"""The families' costs name real ops and calls, and reach the support table."""

import pytest

from atenforge.conformance.reports.markdown import render_markdown
from atenforge.conformance.results_file import Row
from atenforge.conformance.spec.costs import SLOW
from atenforge.conformance.spec.families import cases_of, costs_of, family_names
from atenforge.conformance.spec.subjects import subjects


def passed(family: str, op: str) -> Row:
    where = {"device": "cpu", "reference": "cpu", "torch": "2.13.0", "onnxruntime": "1.32.0", "opset": 20}
    what = {"family": family, "op": op, "overloads": [], "dtype": "float32", "mode": "static", "sample": 0, "seed": 0}
    return Row(**where, **what, outcome="passed", stage=None, error=None, message="")


@pytest.mark.parametrize("family", [family for family in family_names() if costs_of(family)])
def test_each_cost_is_of_a_slow_call_of_a_tested_op(family: str) -> None:
    tested = {subject.name for case in cases_of(family) for subject in subjects(case)}
    for cost in costs_of(family):
        assert cost.op in tested
        assert cost.times > SLOW
        assert cost.call(*cost.inputs()) is not None


def test_the_table_gives_the_costs_of_the_ops_that_ran() -> None:
    (cost,) = (cost for cost in costs_of("linalg") if cost.op == "linalg.eigvals")
    table = render_markdown([passed("linalg", "linalg.eigvals")])
    assert f"\n|linalg.eigvals|{cost.on}|{cost.times}|\n" in table
    assert "linalg.solve" not in table


@pytest.mark.parametrize(("family", "op"), [("linalg", "matrix_exp"), ("the user's own", "linalg.eigvals")])
def test_a_table_with_no_slow_op_has_no_costs(family: str, op: str) -> None:
    assert "## Costs" not in render_markdown([passed(family, op)])
