"""Each opset and runtime on a whole model, and what an old opset can't say."""

import itertools

import onnx
import pytest
import torch
from torch import nn

from atenforge import ExportError, export
from atenforge.ops.runtimes.choice import parse_target

LOADED = parse_target().opsets


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Hardswish(), nn.Upsample(scale_factor=2))
        self.pool = nn.Sequential(nn.ZeroPad2d(2), nn.MaxPool2d(2))  # The runtime would pad with -inf instead.
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, activation="gelu")

    def forward(self, images):
        maps = self.pool(self.stem(images) - 5)
        tokens = self.encoder(maps.flatten(2).transpose(1, 2))
        return maps, (tokens if images.sum() > 0 else -tokens).log_softmax(1)


@pytest.mark.parametrize(
    ("opset", "runtime"),
    [*itertools.product(LOADED, ["onnxruntime", "onnx"]), (20, "onnxruntime-cuda"), (20, "onnxruntime==1.20")],
)
def test_a_model_is_valid_and_right(opset, runtime):
    torch.manual_seed(0)
    model, axes = Mixed().eval(), {0: "batch", 2: "height"}
    program = export(model, (torch.randn(2, 3, 6, 6),), dynamic_shapes=(axes,), opset_version=opset, runtime=runtime)
    onnx.checker.check_model(program.model_proto, full_check=True)
    assert dict(program.model.opset_imports) == {"": opset}
    for images in (torch.rand(3, 3, 5, 6), -torch.rand(1, 3, 8, 6)):
        torch.testing.assert_close(program(images), model(images), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 4), (2, 0, 4), (0, 3, 0), (0, 0, 0)])
def test_a_reshape_keeps_its_zeros_without_allowzero(shape):
    def model(x):
        return x.reshape(x.shape[2], x.shape[0], 1, x.shape[1])

    program = export(model, (torch.ones(2, 3, 4),), dynamic_shapes=({0: "a", 1: "b", 2: "c"},), opset_version=13)
    x = torch.randn(shape)
    assert program(x)[0].equal(model(x))


def test_a_backported_scatter_fails_on_an_index_out_of_bounds():
    x, index = torch.ones(2, 3), torch.tensor([[0], [2]])
    program = export(lambda x, index: x.scatter_add(1, index, x), (x, index), opset_version=13)
    with pytest.raises(ExportError, match="out of bounds"):
        program(x, torch.tensor([[3], [0]]))


@pytest.mark.parametrize(
    ("function", "words"),
    [(lambda x: x.bfloat16(), "bfloat16 need opset 13"), (torch.fft.rfft, "needs opset 17")],
)
def test_what_an_old_opset_cannot_say_is_refused(function, words):
    with pytest.raises(ExportError, match=words):
        export(function, (torch.ones(8192),), opset_version=11)


@pytest.mark.parametrize("model", [nn.Identity(), nn.Linear(64, 64).bfloat16()])
def test_so_is_an_input_or_a_weight_of_a_newer_dtype(model):
    with pytest.raises(ExportError, match="bfloat16 need opset 13"):
        export(model, (torch.ones(64, dtype=torch.bfloat16),), opset_version=12)
