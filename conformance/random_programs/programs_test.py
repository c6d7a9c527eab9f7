"""A failure prints its program. `--first` and `--count` choose the seeds."""

import runpy

import torch
from absl import flags

import atenforge
from atenforge.conformance.random_programs import programs

FIRST = flags.DEFINE_integer("first", 0, "The first program's seed.")
COUNT = flags.DEFINE_integer("count", 30, "How many programs to try.")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(FIRST.value, FIRST.value + COUNT.value))


def test_a_program_of_views_and_writes_matches_at_every_size(seed, tmp_path):
    source, all_sizes = programs.draw(seed)
    print(source)
    (tmp_path / "program.py").write_text(source)
    function = runpy.run_path(str(tmp_path / "program.py"), {"torch": torch})["program"]
    exported = atenforge.export(function, programs.inputs(all_sizes[0]), dynamic_axes={"x": [0, 1], "y": [0, 1]})
    for sizes in all_sizes:
        actual, expected = exported(*programs.inputs(sizes)), function(*programs.inputs(sizes))
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
