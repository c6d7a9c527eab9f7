import pytest
import torch
from torch import Tensor, nn

import atenforge
from atenforge import ExportError

needs_scripting = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch can't script or trace")


@needs_scripting
@pytest.mark.parametrize("dynamic_shapes", [None, ({0: "rows", 1: "columns"},)])
@pytest.mark.parametrize(
    ("module", "example"),
    [
        (nn.Linear(64, 2), torch.ones(2, 63)),
        (nn.Linear(64, 2), torch.ones(2, 64, dtype=torch.float64)),
        (nn.Conv2d(3, 4, 3), torch.ones(1, 2, 8, 8)),
        (nn.Embedding(4, 2), torch.tensor([[0, 4]])),
        (nn.BatchNorm1d(4), torch.ones(2, 3)),
    ],
)
def test_an_example_that_does_not_fit_is_refused(tmp_path, module, example, dynamic_shapes):
    with pytest.raises(ExportError):
        atenforge.export(torch.jit.script(module.eval()), example, tmp_path / "m.onnx", dynamic_shapes=dynamic_shapes)
    assert not list(tmp_path.iterdir())


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear, self.calls = nn.BatchNorm1d(3), nn.Linear(3, 2), 0
        self.register_buffer("seen", torch.zeros(2, 2))

    def forward(self, x: Tensor):
        print("running")
        self.calls += 1
        self.seen += 1
        return self.linear(self.norm(x.add_(torch.rand_like(x))))


@needs_scripting
@pytest.mark.parametrize("columns", [3, 4])
def test_trying_the_example_changes_nothing(columns, capfd):
    module, x = torch.jit.script(Restless()), torch.ones(2, columns)
    state, random = {name: value.clone() for name, value in module.state_dict().items()}, torch.get_rng_state()
    if columns == 3:
        atenforge.export(module, x)
    else:
        with pytest.raises(ExportError):
            atenforge.export(module, x)
    torch.testing.assert_close(dict(module.state_dict()), state, rtol=0, atol=0)
    assert module.calls == 0 and (x == 1).all() and torch.equal(torch.get_rng_state(), random)
    assert "running" not in capfd.readouterr().out


def test_a_graph_for_another_device_is_tried_on_the_cpu():
    script = atenforge.parse_ir(
        """graph(%x : Tensor):
          %gpu : Device = prim::Constant[value="cuda:0"]()
          %none : None = prim::Constant()
          %size : int[] = prim::Constant[value=[3, 2]]()
          %ones : Tensor = aten::ones(%size, %none, %none, %gpu, %none)
          %y : Tensor = aten::matmul(%x, %ones)
          return (%y)"""
    )
    assert atenforge.export(script, torch.ones(1, 3))(torch.ones(1, 3))[0].tolist() == [[3, 3]]
    with pytest.raises(ExportError, match=r"don't fit: .*1x4 and 3x2"):
        atenforge.export(script, torch.ones(1, 4))


def test_a_loop_that_never_ends_on_the_example_does_not_hang():
    script = atenforge.parse_ir(
        """graph(%x : Tensor):
          %forever : int = prim::Constant[value=9223372036854775807]()
          %going : bool = aten::Bool(%x)
          %y : Tensor = prim::Loop(%forever, %going, %x)
            block0(%i : int, %last : Tensor):
              %next : Tensor = aten::neg(%last)
              %again : bool = aten::Bool(%next)
              -> (%again, %next)
          return (%y)"""
    )
    assert atenforge.export(script, torch.tensor(1.0))(torch.tensor(0.0))[0] == 0
