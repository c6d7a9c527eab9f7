import sys

import pytest
import torch
from torch import nn

import atenforge
from atenforge import ExportError
from atenforge.ops.runtimes.choice import parse_target

IMAGES = torch.linspace(-1, 1, 50).reshape(1, 2, 5, 5)


@pytest.mark.parametrize(("minor", "newest"), [(20, 21), (21, 22), (22, 22), (23, 23), (24, 25), (25, 26), (26, 26)])
def test_a_runtime_has_kernels_at_each_opset_that_it_loads(minor, newest):
    runtime = f"onnxruntime==1.{minor}"
    assert parse_target(runtime).opsets[-1] == newest
    model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.MaxPool2d(2), nn.Flatten())
    program = atenforge.export(model, IMAGES, opset_version=newest, runtime=runtime)
    assert {"Conv", "MaxPool"} <= {node.op_type for node in program.model.graph}


def test_without_onnx_runtime_the_reference_evaluator_runs_the_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    model, x = nn.Sequential(nn.Linear(8, 4), nn.Softmax(-1)).eval(), torch.randn(5, 8)
    with pytest.warns(UserWarning, match="ONNX Runtime is not installed"):
        program = atenforge.export(model, (x[:2],), dynamic_shapes=({0: "batch"},), verify=True)
    torch.testing.assert_close(program(x)[0], model(x))
    for misfit in (x.double(), x[0], x[:, :7]):
        with pytest.raises(ExportError, match="should be FLOAT"):
            program(misfit)
