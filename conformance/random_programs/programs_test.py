"""A failure prints its program. `--first` and `--count` choose the seeds."""

import runpy

import pytest
import torch
from absl import flags

import atenforge
from atenforge.conformance.random_programs import programs
from atenforge.converters.errors import CaptureError, CheckFailedError

FIRST = flags.DEFINE_integer("first", 0, "The first program's seed.")
COUNT = flags.DEFINE_integer("count", 30, "How many programs to try.")
AXES = dict.fromkeys((0, 1), torch.export.Dim.AUTO)


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(FIRST.value, FIRST.value + COUNT.value))


def test_a_program_of_views_and_writes_is_never_wrong(seed, tmp_path):
    source, all_sizes = programs.draw(seed)
    print(source)
    (tmp_path / "program.py").write_text(source)
    function = runpy.run_path(str(tmp_path / "program.py"), {"torch": torch})["program"]
    try:
        exported = atenforge.export(function, programs.inputs(all_sizes[0]), dynamic_shapes=(AXES, AXES))
    except CaptureError as error:
        pytest.skip(str(error))
    declared = exported.model.graph.inputs[0].shape
    for sizes in all_sizes:
        if any(isinstance(dim, int) and dim != size for dim, size in zip(declared, sizes, strict=True)):
            continue
        try:
            actual = exported(*programs.inputs(sizes))
        except CheckFailedError:
            assert sizes != all_sizes[0]
        else:
            torch.testing.assert_close(actual, function(*programs.inputs(sizes)), rtol=0, atol=0)
