"""Arguments and results may be any Python objects."""

import collections
import dataclasses

import pytest
import torch
from torch import nn

import atenforge
from atenforge.converters.frontends.eager.tests.matching import assert_matches, eager_results


@dataclasses.dataclass
class Batch:
    tokens: torch.Tensor
    extras: dict
    scale: float = 2.0


class Cache:
    """Updated in place, as language models' caches are."""

    def __init__(self, length):
        self.layers = [CacheLayer(length), CacheLayer(length)]


class CacheLayer:
    __slots__ = ("keys", "kind")

    def __init__(self, length):
        self.keys, self.kind = torch.randn(length, 4), "full"

    def update(self, new):
        self.keys = torch.cat([self.keys, new])
        return self.keys


class Decoder(nn.Module):
    def forward(self, x, cache):
        for layer in cache.layers:
            keys = layer.update(x)
            x = (x @ keys.T).softmax(-1) @ keys
        return {"hidden": x, "cache": cache}


def names(values):
    return [value.name for value in values]


def test_the_tensors_of_a_dataclass_are_named_by_their_paths():
    def model(batch):
        return Batch(batch.tokens * batch.scale, {"total": batch.extras["mask"].sum()})

    batch = Batch(torch.randn(3), {"mask": torch.ones(3)})
    program = atenforge.export(model, (batch,))
    assert names(program.model.graph.inputs) == ["batch_tokens", "batch_extras_mask"]
    assert names(program.model.graph.outputs)[:2] == ["tokens", "extras_total"]
    torch.testing.assert_close(program(batch), eager_results(model, (batch,)))


def test_plain_containers_keep_numbered_outputs():
    pair = collections.namedtuple("pair", "left right")
    program = atenforge.export(lambda x, rest: {"a": pair(x, rest[0] + 1)}, (torch.ones(2), [torch.ones(3), None]))
    assert names(program.model.graph.inputs) == ["x", "rest_0"]
    assert names(program.model.graph.outputs) == ["output_0", "output_1"]


def test_a_cache_serves_every_length_from_an_empty_example():
    torch.manual_seed(0)
    inputs = [(torch.randn(new, 4), Cache(past)) for past, new in ((0, 1), (0, 5), (5, 1), (3, 2))]
    assert_matches(Decoder(), inputs)
    assert len(inputs[0][1].layers[0].keys) == 0


def test_verify_and_check_take_a_cache():
    torch.manual_seed(0)
    args = (torch.randn(2, 4), Cache(3))
    axes = {"x": {0: "seq"}, "cache_layers_0_keys": {0: "past"}, "cache_layers_1_keys": {0: "past"}}
    program = atenforge.export(Decoder(), args, dynamic_axes=axes, verify=True)
    assert names(program.model.graph.outputs) == ["hidden", "new_cache_layers_0_keys", "new_cache_layers_1_keys"]
    assert str(program.model.graph.outputs[1].shape[0]) == "past + seq"
    report = atenforge.verify(Decoder(), args, dynamic_axes=axes)
    assert report.ok and len(report.matched) > 1
    assert atenforge.check(Decoder(), args, dynamic_axes=axes).ok


def test_an_int_may_be_dynamic():
    program = atenforge.export(
        lambda x, n: x[:n], (torch.arange(5), 2), dynamic_shapes=(None, torch.export.Dim.DYNAMIC)
    )
    assert program(torch.arange(5), 4)[0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("shapes", "words"),
    [({"y": {0: "n"}}, "names y, but the inputs are x"), (({3: "n"},), "names axis 3 of x"), ((), "has 0 entries")],
)
def test_dynamic_shapes_that_do_not_fit_are_named(shapes, words):
    with pytest.raises(atenforge.ExportError, match=words):
        atenforge.export(lambda x: x + 1, torch.ones(2), dynamic_shapes=shapes)
