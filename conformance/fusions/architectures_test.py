"""The fusions on transformers' own models, at small sizes and with random weights."""

import onnxruntime
import pytest
import torch
import transformers

from atenforge.conformance.fusions.decoders import SHAPES, WIDTH, padded_inputs, runs
from atenforge.conformance.fusions.judging import assert_decodes_in_place, matching, needs_runtime, nodes, settings
from atenforge.examples import chat

pytestmark = needs_runtime((1, 32))
SIZES = {
    "vocab_size": 100,
    "hidden_size": 4 * WIDTH,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.2,
}
LAYER_TYPES = ["sliding_attention", "full_attention", "sliding_attention"]


def build(name, **config):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(name, **SIZES, **config))
    for weight in (weight for weight in model.parameters() if weight.dim() == 1):
        weight.data += torch.randn_like(weight) / 4
    return model.eval()


@pytest.mark.parametrize(
    ("name", "config", "windows"),
    [
        ("llama", {}, [None] * 3),
        ("qwen3", {"head_dim": WIDTH}, [None] * 3),
        ("phi3", {"partial_rotary_factor": 0.75, "sliding_window": 4}, [4] * 3),
        ("gemma3_text", {"head_dim": WIDTH, "sliding_window": 4, "layer_types": LAYER_TYPES}, [4, None, 4]),
    ],
)
def test_every_layer_is_fused_and_decodes_a_padded_batch(name, config, windows):
    step = chat.Step(build(name, **config))
    program = matching(step, runs(), SHAPES)
    assert [settings(node).get("local_window_size") for node in nodes(program, "GroupQueryAttention")] == windows
    rotating = [node for node in nodes(program, "GroupQueryAttention") if settings(node).get("do_rotary")]
    assert len(nodes(program, "RotaryEmbedding")) + 2 * len(rotating) == 6
    assert len(nodes(program, "SkipSimplifiedLayerNormalization")) == 6
    assert_decodes_in_place(step, program, padded_inputs(3, 1, 0)[2])


@pytest.mark.parametrize("contrib_ops", [False, True])
def test_the_example_generates_pytorch_s_tokens(contrib_ops, tmp_path):
    model, prompt = build("llama"), [5, 17, 42, 8]
    chat.export(model, tmp_path / "model.onnx", contrib_ops=contrib_ops)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    expected = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=12, eos_token_id=None)
    assert list(chat.generate(session, prompt, 12, in_place=contrib_ops)) == expected[0, len(prompt) :].tolist()
