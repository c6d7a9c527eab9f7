"""A norm over a size that only the run knows. The harness can't vary it, since it is also an argument."""

import pytest
import torch
from torch.nn import functional

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.nn.norm import layer
from atenforge.ops.runtimes.choice import parse_target

# Each lowering and its function in PyTorch, with their number of parameters.
NORMS = {"layer": (layer.layer_norm, functional.layer_norm, 2), "rms": (layer.rms_norm, functional.rms_norm, 1)}


@pytest.mark.parametrize("opset", [opset for opset in (20, 23) if opset in parse_target().opsets])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("name", NORMS)
def test_any_width(name, rank, affine, dtype, opset):
    lowering, eager, count = NORMS[name]
    g = Builder(parse_target("onnxruntime", opset))
    x = g.input("x", dtype, ["a", "b", "c"])
    parameters = [g.input(f"p{i}", dtype, x.shape[-rank:]) if affine else None for i in range(count)]
    model = LoadedModel(assemble(g, [lowering(g, x, x.shape[-rank:], *parameters, 1e-5)]))
    torch.manual_seed(0)
    for shape in [(2, 3, 5), (2, 3, 0), (2, 0, 5), (0, 3, 5), (0, 0, 0), (2, 1, 1)]:
        inputs = [
            torch.randn(shape, dtype=dtype),
            *(torch.randn(shape[-rank:], dtype=dtype) for _ in range(count * affine)),
        ]
        expected = eager(inputs[0], shape[-rank:], *inputs[1:], eps=1e-5)
        torch.testing.assert_close(model.run(inputs)[0], expected)
