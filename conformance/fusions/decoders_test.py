import functools

import pytest
import torch
from torch.nn import functional

import atenforge
from atenforge.conformance.fusions.decoders import LAYERS, SHAPES, Decoder, Design, padded_inputs, runs
from atenforge.conformance.fusions.judging import (
    assert_decodes_in_place,
    matching,
    needs_runtime,
    nodes,
    settings,
    step_in_place,
)
from atenforge.converters.errors import CheckFailedError

pytestmark = needs_runtime((1, 32))
DESIGNS = {
    "plain": Design(),
    "normed heads": Design(head_norms=True),
    "one projection, part turned": Design(key_heads=4, turned=12, one_projection=True),
    "own positions": Design(skips_padding=True),
    "window, one key head": Design(key_heads=1, head_norms=True, window=3),
}


@functools.cache
def exported(name):
    torch.manual_seed(0)
    model = Decoder(DESIGNS[name]).eval()
    return model, matching(model, runs(DESIGNS[name].key_heads), SHAPES)


@pytest.mark.parametrize("name", DESIGNS)
def test_every_layer_is_fused(name):
    model, program = exported(name)
    assert [len(nodes(program, op)) for op in ("SkipSimplifiedLayerNormalization", "Softmax", "Neg")] == [LAYERS, 0, 0]
    rotates_apart = model.design.skips_padding or model.design.turned % 16 > 0
    assert len(nodes(program, "RotaryEmbedding")) == 2 * LAYERS * rotates_apart
    windows = [settings(node).get("local_window_size") for node in nodes(program, "GroupQueryAttention")]
    assert windows == [model.design.window, None, None]


@pytest.mark.parametrize("name", DESIGNS)
def test_one_buffer_serves_as_past_and_present(name):
    model, program = exported(name)
    assert_decodes_in_place(model, program, padded_inputs(3, 1, 0, model.design.key_heads)[2])


def test_spare_rows_are_refused_unless_the_buffer_is_shared():
    ids, mask, past = padded_inputs(2, 2, 6)
    with pytest.raises(CheckFailedError, match=r"mask is shorter than .* one buffer"):
        exported("plain")[1](ids, mask[:, :5], past)


def test_a_full_buffer_fails_the_run():
    ids, mask, past = padded_inputs(1, 2, 6)
    with pytest.raises(RuntimeError, match=r"[Ss]hape"):
        step_in_place(exported("plain")[1], [ids, mask], past)


@pytest.mark.parametrize("sizes", [(0, 2, 3), (1, 0, 3)])
def test_an_empty_step_fails_the_run(sizes):
    with pytest.raises(CheckFailedError, match="at least one sequence and one new token"):
        exported("plain")[1](*padded_inputs(*sizes))


@pytest.mark.parametrize("contrib_ops", [False, True])
def test_a_tied_size_that_differs_is_named(contrib_ops):
    model, (ids, mask, past) = exported("plain")[0], padded_inputs(1, 2, 3)
    program = matching(model, runs()[:2], SHAPES, contrib_ops=contrib_ops)
    assert not [node for node in program.model.graph if "tied to" in node.name]
    with pytest.raises(CheckFailedError, match="dim 2 of past_5 tied to dim 2 of past_0"):
        program(ids, mask, [*past[:-1], past[-1][:, :, :2]])


@pytest.mark.parametrize("opset", [14, 20, 23])
def test_a_standard_file_copies_no_heads(opset):
    program = matching(exported("plain")[0], runs(), SHAPES, contrib_ops=False, opset_version=opset)
    assert all(not node.domain for node in program.model.graph.all_nodes())
    assert all(len(node.outputs[0].shape) < 5 for node in nodes(program, "Expand"))
    assert len(nodes(program, "RotaryEmbedding")) == (2 * LAYERS if opset == 23 else 0)


@pytest.mark.parametrize(
    ("design", "runtime"), [(Design(window=3), "onnxruntime==1.26"), (Design(additive_mask=True), "onnxruntime")]
)
def test_runs_that_the_kernel_refuses_go_to_standard_nodes(design, runtime):
    torch.manual_seed(0)
    model, empty_past = Decoder(design).eval(), padded_inputs(3, 1, 0)[2]
    program = matching(model, runs(), SHAPES, runtime=runtime)
    assert len(nodes(program, "GroupQueryAttention")) == len(nodes(program, "Softmax")) == LAYERS
    assert_decodes_in_place(model, program, empty_past, chunks=(5, 1, 1))
    with pytest.raises(RuntimeError, match=r"[Ss]hape"):
        assert_decodes_in_place(model, program, empty_past, chunks=(5, 2))


def attend(x, mask, keys, values):
    keys, values = torch.cat([keys, x], 2), torch.cat([values, x * 2], 2)
    ahead = torch.arange(keys.shape[2]) - torch.arange(x.shape[2])[:, None] - (keys.shape[2] - x.shape[2])
    seen = (ahead <= 0) & mask[:, None, None, :]
    return functional.scaled_dot_product_attention(x, keys, values, seen), keys, values


def reads_past(x, mask, keys, values):
    y, *present = attend(x, mask, keys, values)
    return y + keys.sum(), *present


def reads_present(x, mask, keys, values):
    y, *present = attend(x, mask, keys, values)
    return y + present[1].sum(), *present


def crops_present(x, mask, keys, values):
    y, *present = attend(x, mask, keys, values)
    return y, *(cache[:, :, -3:] for cache in present)


def masks_new_tokens(x, mask, keys, values):
    return attend(x, functional.pad(mask, (keys.shape[2], 0), value=True), keys, values)


@pytest.mark.parametrize("step", [attend, reads_past, reads_present, crops_present, masks_new_tokens])
def test_buffers_are_shared_only_where_nothing_else_sees_them(step):
    def inputs(new, past):
        mask = torch.rand(2, new if step is masks_new_tokens else past + new) > 0.3
        return torch.randn(2, 2, new, 8), mask, torch.randn(2, 2, past, 8), torch.randn(2, 2, past, 8)

    program = matching(step, [inputs(3, 4), inputs(1, 6), inputs(4, 0)], ({2: "new"}, {1: "n"}, {2: "p"}, {2: "p"}))
    assert len(nodes(program, "GroupQueryAttention")) == 1
    assert any("one buffer" in node.name for node in program.model.graph) == (step is attend)


def test_a_query_that_waits_for_the_joined_keys_is_not_fused():
    def step(x, keys, values):
        keys, values = torch.cat([keys, x], 2), torch.cat([values, x], 2)
        return functional.scaled_dot_product_attention(x + keys.mean(2, keepdim=True), keys, values)

    assert not nodes(matching(step, [tuple(torch.randn(3, 1, 2, 4, 8))]), "GroupQueryAttention")


def test_attention_in_a_loop_is_fused():
    def generate(x, keys, values, count):
        for _ in range(count.item()):
            keys, values = torch.cat([keys, x], 2), torch.cat([values, x.sin()], 2)
            x = functional.scaled_dot_product_attention(x, keys, values)
        return x

    tensors = torch.randn(1, 2, 1, 8), *torch.randn(2, 1, 2, 3, 8)
    program = matching(generate, [(*tensors, torch.tensor(count)) for count in (2, 0, 5)])
    assert len(nodes(program, "Loop")) == len(nodes(program, "GroupQueryAttention")) == 1


def test_verify_passes():
    report = atenforge.verify(exported("plain")[0], runs()[0], dynamic_shapes=SHAPES, contrib_ops=True)
    assert report.ok, report
