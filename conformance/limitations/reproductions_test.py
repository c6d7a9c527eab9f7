"""A reproduction runs on the device that `--device` names, without this project."""

import subprocess
import sys

import pytest
import torch

from atenforge.conformance.harness import suite
from atenforge.converters.api import export
from atenforge.converters.output.reproduction import write_reproduction

harness = suite.harness


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_reproduction_tells_the_wrong_output(harness, tmp_path, dtype):
    inputs = (torch.tensor([1.0, -2.0], dtype=dtype), torch.ones(3))
    program = export(lambda x, unused: (x + x, x * x), inputs, runtime=harness.judge.target)
    model = program.model_proto.SerializeToString()
    script = write_reproduction(tmp_path, model, inputs, [inputs[0] * 2] * 2, harness.judge.process.recipe(model))
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.stdout.startswith("output 0: matches\noutput 1: DIFFERS"), result.stderr
    assert result.returncode == 1
