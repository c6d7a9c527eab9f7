"""From a chat model's name to its answer in stock ONNX Runtime, in float32 or with 4-bit weights.

    python examples/chat.py "What is a lighthouse for?" --folder smol --int4

It needs `transformers`, and ONNX Runtime 1.26 or later.
"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers

import atenforge

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Step(torch.nn.Module):
    """One step of an unchanged model, with its cache as a list of tensors: each layer's keys, then its values."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, past: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, attention_mask, past_key_values=cache, use_cache=True).logits
        return logits, _tensors(cache)


def _tensors(cache: Any) -> list[torch.Tensor]:
    return [x for layer in cache.layers for x in (layer.keys, layer.values)]


def export(model: Any, path: Path | None = None, *, contrib_ops: bool = True) -> atenforge.Program:
    with torch.no_grad():
        start = torch.ones(2, 5, dtype=torch.int64)
        past = _tensors(model(start, past_key_values=transformers.DynamicCache(), use_cache=True).past_key_values)
    names = [f"{i // 2}.{'value' if i % 2 else 'key'}" for i in range(len(past))]
    return atenforge.export(
        Step(model).eval(),
        (torch.ones(2, 4, dtype=torch.int64), torch.ones(2, 9, dtype=torch.int64), past),
        path,
        dynamic_shapes=({0: "batch", 1: "new"}, {0: "batch", 1: "total"}, [{0: "batch", 2: "past"}] * len(past)),
        input_names=["input_ids", "attention_mask", *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        contrib_ops=contrib_ops,
    )


def quantize(source: Path, path: Path, *, symmetric: bool = False) -> None:
    """Rounds the linear layers' weights to 4 bits, with ONNX Runtime's own tool."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)  # It reports every node.
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=symmetric, accuracy_level=4)
    quantizer.process()
    path.with_name(f"{path.name}.data").unlink(missing_ok=True)  # It would be appended to.
    quantizer.model.save_model_to_file(str(path), use_external_data_format=True)


def generate(
    session: Any, prompt: Sequence[int], count: int, *, in_place: bool = True, width: int = 0
) -> Iterator[int]:
    """The likeliest next token, `count` times. In place, each past and its present are one roomy buffer.

    `width` is that of a head, for a file that does not declare it.
    """
    pasts = [declared for declared in session.get_inputs() if declared.name.startswith("past_key_values")]
    room = len(prompt) + count if in_place else 0
    arrays = (np.zeros((1, declared.shape[1], room, width or declared.shape[3]), np.float32) for declared in pasts)
    buffers = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
    new, total = list(prompt), 0
    for _ in range(count):
        total += len(new)
        binding = session.io_binding()
        ids, mask = np.array([new], np.int64), np.ones((1, total), np.int64)
        binding.bind_cpu_input("input_ids", ids)
        binding.bind_cpu_input("attention_mask", mask)
        binding.bind_output("logits")
        for declared, buffer in zip(pasts, buffers, strict=True):
            binding.bind_ortvalue_input(declared.name, buffer)
            present = declared.name.replace("past_key_values", "present")
            if in_place:
                binding.bind_ortvalue_output(present, buffer)
            else:
                binding.bind_output(present)
        session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        buffers = buffers if in_place else presents
        new = [int(logits.numpy()[0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Exports a chat model, and prints its answer from ONNX Runtime.")
    parser.add_argument("question")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--folder", type=Path, required=True, help="where to write the ONNX files")
    parser.add_argument("--int4", action="store_true", help="round the weights to 4 bits")
    parser.add_argument("--tokens", type=int, default=64, help="the longest answer")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    path = options.folder / "float32.onnx"
    export(transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).eval(), path)
    if options.int4:
        source, path = path, options.folder / "int4.onnx"
        quantize(source, path)

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(options.model)
    messages = [{"role": "user", "content": options.question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    answer = []
    for token in generate(session, prompt, options.tokens):
        if token == tokenizer.eos_token_id:
            break
        answer.append(token)
    print(tokenizer.decode(answer, skip_special_tokens=True))


if __name__ == "__main__":
    main()
