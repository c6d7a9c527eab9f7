"""Which samples a run takes: all of them, or a fixed subset."""

from __future__ import annotations

import dataclasses
import itertools
import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

import torch

from atenforge.conformance.spec.drawing import seeded
from atenforge.conformance.spec.entries import MODES, Mode, Setting
from atenforge.conformance.spec.samples import Sample
from atenforge.conformance.spec.subjects import Subject

# Samples a mode: (in float32, in each other dtype). None is all.
Quota = dict[Mode, tuple[int | None, int | None]]
QUICK: Quota = {
    "static": (16, 4),
    "numerics": (6, 3),
    "inplace": (1, 1),
    "dynamic": (6, 1),
    "export": (1, 0),
    "plain": (2, 2),
    "strided": (2, 0),
    "out": (1, 0),
    "errors": (None, 0),
    "backward": (2, 0),
    "dynamic_backward": (1, 0),
    "double_backward": (1, 0),
}
# Another device compiles each file, and is there to test its kernels. The modes left out test the capture.
ON_DEVICE: Quota = dict.fromkeys(MODES, (0, 0)) | {
    "static": (8, 2),
    "numerics": (4, 1),
    "dynamic": (2, 0),
    "errors": (None, 0),
    "backward": (1, 0),
}
# The other modes run the lowerings that static mode has run in every dtype, and cost several times as much.
EXHAUSTIVE: Quota = {
    "static": (None, None),
    "numerics": (None, None),
    "inplace": (8, 2),
    "dynamic": (None, 4),
    "export": (4, 1),
    "plain": (None, None),
    "strided": (16, 1),
    "out": (8, 1),
    "errors": (None, 0),
    "backward": (None, 1),
    "dynamic_backward": (1, 0),
    "double_backward": (1, 0),
}


@dataclasses.dataclass(frozen=True)
class Selection:
    """Samples by their numbers: all of `required`, then `candidates` until `wanted` of those were telling: PyTorch
    took them, and their results have elements."""

    samples: Sequence[Sample] = ()
    required: Sequence[int] = ()
    candidates: Iterable[int] = ()
    wanted: int = 0


def select(subject: Subject, setting: Setting, quota: Quota, *, seed: int = 0, only: int | None = None) -> Selection:
    """A subset always holds a sample for each xfail, so that none goes unchecked."""
    main_dtype = torch.float32 if torch.float32 in subject.dtypes else subject.dtypes[-1]
    wanted = quota[setting.mode][setting.dtype != main_dtype]
    if wanted == 0 and only is None:
        return Selection()
    samples = subject.samples(setting.dtype, setting.mode, seed)
    order = list(range(len(samples)))
    if only is not None or wanted is None:
        return Selection(samples, [number for number in order if only in (None, number)])
    random.Random(f"{subject.name} {setting.dtype} {setting.mode} {seed}").shuffle(order)
    required = {
        number: None
        for entry in subject.case.expectations
        for number in itertools.islice((i for i in order if entry.scope.matches(setting, samples[i])), 1)
    }
    ranked = _telling_first(samples, order) if setting.mode == "numerics" else order
    # Bounds the search through samples that PyTorch rejects.
    tried = itertools.islice(ranked, None if setting.mode == "static" else 4 * wanted)
    return Selection(samples, list(required), (number for number in tried if number not in required), wanted)


def seeded_for(seed: int, subject: Subject, number: int) -> AbstractContextManager[None]:
    """Random ops and `resize` functions draw numbers too. A sample gets the same ones whatever ran before it."""
    return seeded(zlib.crc32(f"{seed} {subject.name} {number}".encode()))


def _telling_first(samples: Sequence[Sample], order: Iterable[int]) -> Iterator[int]:
    """Those that are small, and have values far from the usual ones."""
    others = []
    for number in order:
        tensors = [x for x in samples[number].tensors if 0 < x.numel() <= 10_000]
        if any(not (x.to(torch.complex128).abs() < 10).all() for x in tensors):
            yield number
        else:
            others.append(number)
    yield from others
