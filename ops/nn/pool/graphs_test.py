"""An image model's layers must stay the single nodes that runtimes fuse."""

from __future__ import annotations

import torch
from torch import nn

from atenforge.conformance.exporting import export


def test_each_layer_is_one_node_at_any_size() -> None:
    model = nn.Sequential(
        nn.Conv2d(3, 8, 7, stride=2, padding=3),
        nn.MaxPool2d(3, stride=2, ceil_mode=True),
        nn.Conv2d(8, 8, 3, padding="same", groups=8),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.ConvTranspose2d(8, 4, 2, stride=2),
        nn.AdaptiveAvgPool2d(1),
    )
    dynamic = dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)
    program = export(model.eval(), (torch.rand(2, 3, 40, 50),), dynamic_shapes=(dynamic,))
    nodes = [node.op_type for node in program.model_proto.graph.node]
    assert nodes == ["Conv", "MaxPool", "Conv", "AveragePool", "ConvTranspose", "GlobalAveragePool"]
    x = torch.rand(3, 3, 61, 47)
    torch.testing.assert_close(program(x)[0], model(x))


def test_adaptive_pooling_takes_no_channels() -> None:
    model = nn.AdaptiveAvgPool1d(2)
    program = export(model, (torch.rand(2, 3, 4),), dynamic_shapes=({1: "channels"},))
    for x in (torch.rand(2, 0, 4), torch.rand(2, 5, 4)):
        torch.testing.assert_close(program(x)[0], model(x))
