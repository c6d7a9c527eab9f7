"""Scripted functions and submodules inside a model that is not scripted."""

import torch
from torch import nn

import atenforge


def halved(x):
    while bool(x.abs().max() > 1):
        x = x / 2
    return x


def test_scripted_parts_keep_their_loops_inside_a_python_branch():
    torch.manual_seed(0)
    function, layer = torch.jit.script(halved), torch.jit.script(nn.Linear(4, 4))

    def model(x):
        return layer(function(x)) if x.sum() > 0 else x

    program = atenforge.export(model, torch.rand(3, 4), dynamic_axes={"x": [0]})
    for x in (torch.rand(1, 4), torch.rand(5, 4) * 40, -torch.rand(2, 4)):
        torch.testing.assert_close(program(x)[0], model(x))
