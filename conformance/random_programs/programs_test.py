"""A failure prints its program. `--first` and `--count` choose the seeds."""

import runpy

import torch
from absl import flags

import atenforge
from atenforge.conformance.random_programs import control_flow, programs

FIRST = flags.DEFINE_integer("first", 0, "The first program's seed.")
COUNT = flags.DEFINE_integer("count", 30, "How many programs to try.")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(FIRST.value, FIRST.value + COUNT.value))


def define(source, folder):
    print(source)
    (folder / "program.py").write_text(source)
    return runpy.run_path(str(folder / "program.py"), {"torch": torch})["program"]


def test_a_program_of_views_and_writes_matches_at_every_size(seed, tmp_path):
    source, all_sizes = programs.draw(seed)
    function = define(source, tmp_path)
    exported = atenforge.export(function, programs.inputs(all_sizes[0]), dynamic_axes={"x": [0, 1], "y": [0, 1]})
    for sizes in all_sizes:
        actual, expected = exported(*programs.inputs(sizes)), function(*programs.inputs(sizes))
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_a_program_of_branches_and_loops_matches_on_every_input(seed, tmp_path):
    function = define(control_flow.draw(seed), tmp_path)
    exported = atenforge.export(function, control_flow.inputs(seed), dynamic_axes={"x": [0]})
    for args in map(control_flow.inputs, range(24)):
        torch.testing.assert_close(exported(*args), tuple(map(torch.as_tensor, function(*args))), rtol=0, atol=0)
