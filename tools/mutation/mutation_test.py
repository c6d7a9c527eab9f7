import contextlib
import dataclasses
import re
import time
from pathlib import Path

import pytest

from atenforge.tools.mutation.callers import Callers
from atenforge.tools.mutation.forks import Fork, ForkError
from atenforge.tools.mutation.hunt import Hunt
from atenforge.tools.mutation.main import lowering_modules
from atenforge.tools.mutation.mutants import Module, defined_names, mutants_of, sample
from atenforge.tools.mutation.survivors import Survivors

SOURCE = """
def shrink(g, x: Tensor[1], limit):
    g.guard(
        limit,
    )
    if limit is None:
        raise UnsupportedError(limit + 1)
    return g.op.Max(g.where(x <= limit, 0, x), x.to(torch.float64) - limit)

def twice(g, x):
    return shrink(g, shrink(g, x, None), None)
"""
MODULE = Module("demo", "demo", "demo.py", SOURCE)


def test_each_kind_of_fault_is_planted_but_not_in_types_or_messages():
    assert {(mutant.kind, mutant.replacement) for mutant in mutants_of(MODULE)} == {
        ("drop", "pass"),
        ("drop", "False"),
        ("negation", "not limit is None"),
        ("sibling", "g.op.Min"),
        ("swap", "g.where(x <= limit, x, 0)"),
        ("swap", "limit - x.to(torch.float64)"),
        ("comparison", "x < limit"),
        ("constant", "1"),
        ("narrowing", "torch.float32"),
        ("arithmetic", "x.to(torch.float64) + limit"),
    }


def test_a_mutant_is_python_with_the_same_line_numbers():
    for mutant in mutants_of(MODULE):
        mutated = dataclasses.replace(MODULE, source=mutant.source())
        assert mutated.source != SOURCE
        assert mutated.tree.body[-1].lineno == MODULE.tree.body[-1].lineno


def test_a_sample_outlasts_an_edit_to_other_lines():
    def ids(source, seed=0):
        return {mutant.id for mutant in sample(mutants_of(dataclasses.replace(MODULE, source=source)), 5, seed)}

    assert ids(SOURCE) == ids("import torch\n\n" + SOURCE.replace("twice", "again")) != ids(SOURCE, seed=1)


def test_callers_are_found():
    assert Callers([MODULE]).distances(next(mutants_of(MODULE))) == {"demo.shrink": 0, "demo.twice": 1}


def test_the_list_of_survivors_is_checked():
    survivors = Survivors({"same": "why", "gone": "why"}, {"known": "why", "fixed": "why"}, {"later": "why"})
    killers = {"same": None, "known": None, "fixed": "add-int8 static", "new": None, "later": None}
    assert survivors.score(killers) == (1, 3)
    assert [problem.split()[0] for problem in survivors.problems(killers, killers)] == ["gone", "fixed", "new"]


def test_a_fork_that_hangs_is_given_up():
    with contextlib.closing(Fork(lambda: time)) as fork, pytest.raises(ForkError, match="no answer"):
        fork.call("sleep", 1000, seconds=0.01)


def test_a_mutant_is_caught_only_by_a_sample_that_passes_without_it(tmp_path):
    modules = list(lowering_modules())
    (module,) = (module for module in modules if module.name.endswith("shape.rearranging"))
    source = re.sub(r"def flipud\(.*?return [^\n]*", r"\g<0> + 7", module.source, flags=re.DOTALL)
    broken = dataclasses.replace(module, source=source)
    constants = {(*defined_names(m.definition), m.replacement): m for m in mutants_of(broken) if m.kind == "constant"}
    with contextlib.closing(Hunt([broken if m is module else m for m in modules], tmp_path, budget=1)) as hunt:
        assert hunt.judge(constants["fliplr", "2"], None).killer == "fliplr-float32 static"
        assert hunt.judge(constants["fliplr", "2"], "fliplr-int8 static").killer == "fliplr-int8 static"
        verdict = hunt.judge(constants["flipud", "8"], None)
    assert verdict.killer is None and verdict.reached and hunt.broken["flipud-float32 static"]
    assert Path(module.path).read_text() == module.source
