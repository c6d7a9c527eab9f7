"""Greedy decoding of a chat model in ONNX Runtime on one thread, beside the files of onnxruntime-genai's builder."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime
import torch
import transformers

from atenforge.examples import chat  # type: ignore[import-not-found]  # Only Bazel has it in the package.

_TEXT = "A barge left the quay at dawn with timber for the mills upriver, and came back at dusk with flour and salt. "
_CUE = "\n\nNobody knew why, until"  # Without it, any file would just go on repeating the text.
_NEW_TOKENS = 32


class _File(NamedTuple):
    label: str
    path: Path
    in_place: bool = True


def _built_by_genai(python: str, source: Path, folder: Path, precision: str) -> _File:
    options = ["-i", source, "-o", folder, "-c", folder / "cache", "-p", precision, "-e", "cpu"]
    command = [python, "-m", "onnxruntime_genai.models.builder", *options, "--extra_options", "hf_token=false"]
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_PRELOAD")}
    run = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, check=False)
    if run.returncode:
        raise SystemExit(f"the builder failed:\n{run.stderr[-2000:]}")
    return _File(f"the builder, {precision}", folder / "model.onnx")


def _files(model: Any, tokenizer: Any, folder: Path, builder: str | None) -> list[list[_File]]:
    """Those in float32, and those in int4."""
    fused, standard, small = (folder / f"{name}.onnx" for name in ("fused", "standard", "int4"))
    chat.export(model, fused)
    chat.export(model, standard, contrib_ops=False)
    chat.quantize(fused, small, symmetric=True)  # As the builder does.
    groups = [[_File("contrib_ops", fused), _File("standard", standard, False)], [_File("contrib_ops, int4", small)]]
    if builder is None:
        return groups
    source = folder / "source"
    model.save_pretrained(source)
    tokenizer.save_pretrained(source)
    pairs = zip(("fp32", "int4"), groups, strict=True)
    return [[_built_by_genai(builder, source, folder / precision, precision), *ours] for precision, ours in pairs]


def _timed(tokens: Iterator[int]) -> Iterator[tuple[int, float]]:
    for _ in range(_NEW_TOKENS):
        start = time.process_time()
        yield next(tokens), time.process_time() - start


def _compare(files: list[_File], prompt: list[int], expected: list[int], rounds: int) -> None:
    """The files take turns token by token, so that a busy moment hits all."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(file.path, options) for file in files]
    width = sessions[-1].get_inputs()[-1].shape[3]  # The builder's files leave it open.
    runs = []
    for _ in range(rounds):
        loops = [
            chat.generate(s, prompt, _NEW_TOKENS, in_place=f.in_place, width=width)
            for s, f in zip(sessions, files, strict=True)
        ]
        runs.append(list(zip(*map(_timed, loops), strict=True)))
    prompts = [min(run[0][i][1] for run in runs) for i in range(len(files))]
    tokens = [statistics.median(step[i][1] for run in runs for step in run[1:]) for i in range(len(files))]
    for i, file in enumerate(files):
        agreed = next((n for n, step in enumerate(runs[0]) if step[i][0] != expected[n]), _NEW_TOKENS)
        print(
            f"{file.label:20} prompt {prompts[i] * 1e3:5.0f} ms ({prompts[i] / prompts[0]:.2f})"
            f"   token {tokens[i] * 1e3:5.1f} ms ({tokens[i] / tokens[0]:.2f})"
            f"   the first {agreed} of {_NEW_TOKENS} tokens are PyTorch's",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=chat.DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--builder", metavar="PYTHON", help="a Python that has onnxruntime-genai, to compare with")
    parser.add_argument("--prompt", type=int, default=1000, help="its length in tokens")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(_TEXT * (options.prompt // 10 + 1) + _CUE).input_ids[-options.prompt :]
    greedy = {"do_sample": False, "max_new_tokens": _NEW_TOKENS, "eos_token_id": None, "repetition_penalty": 1.0}
    expected = model.generate(torch.tensor([prompt]), **greedy)[0, len(prompt) :].tolist()
    with tempfile.TemporaryDirectory() as folder:
        for files in _files(model, tokenizer, Path(folder), options.builder):
            _compare(files, prompt, expected, options.rounds)


if __name__ == "__main__":
    main()
