"""Which samples a run takes: all of them, or a fixed subset."""

from __future__ import annotations

import random
from collections.abc import Iterator

import torch

from atenforge.conformance.metadata import Mode, Setting
from atenforge.conformance.runner import Outcome, Runner
from atenforge.conformance.samples import Sample
from atenforge.conformance.subjects import Subject

# Samples a mode: (in float32, in each other dtype). None is all.
Quota = dict[Mode, tuple[int | None, int | None]]
QUICK: Quota = {
    "static": (16, 4),
    "numerics": (6, 3),
    "inplace": (1, 1),
    "dynamic": (6, 1),
    "export": (1, 0),
    "plain": (2, 2),
}
# The other modes run the lowerings that static mode has run in every dtype, and cost several times as much.
EXHAUSTIVE: Quota = {
    "static": (None, None),
    "numerics": (None, None),
    "inplace": (8, 2),
    "dynamic": (None, 4),
    "export": (4, 1),
    "plain": (None, None),
}


def run_samples(
    runner: Runner, subject: Subject, setting: Setting, quota: Quota, *, seed: int = 0, only: int | None = None
) -> Iterator[tuple[int, Sample, Outcome]]:
    """A subset always holds a sample for each xfail, so that none goes unchecked."""
    main_dtype = torch.float32 if torch.float32 in subject.dtypes else subject.dtypes[-1]
    wanted = quota[setting.mode][setting.dtype != main_dtype]
    if wanted == 0 and only is None:
        return
    samples = subject.samples(setting.dtype, setting.mode, seed)
    order = list(range(len(samples))) if only is None else [only][: only < len(samples)]
    required: list[int] = []
    if wanted is not None and only is None:
        random.Random(f"{subject.name} {setting.dtype} {setting.mode} {seed}").shuffle(order)
        if setting.mode == "numerics":
            order.sort(key=lambda i: not _is_telling(samples[i]))
        for entry in subject.case.expectations:
            required += [i for i in order if entry.scope.matches(setting, samples[i])][:1]
        # Bounds the search through samples that PyTorch rejects.
        order = order if setting.mode == "static" else order[: 4 * wanted]
    done = 0
    for number in dict.fromkeys(required + order):
        if wanted is not None and only is None and done >= wanted:
            return
        outcome = runner.run(subject, setting, samples[number])
        done += outcome.status != "inapplicable" and number not in required[: len(order) - 1]
        yield number, samples[number], outcome


def _is_telling(sample: Sample) -> bool:
    """Small, and with values far from the usual ones."""
    tensors = [x for x in sample.tensors if 0 < x.numel() <= 10_000]
    return any(not (x.to(torch.complex128).abs() < 10).all() for x in tensors)
