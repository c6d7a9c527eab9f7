"""Conformance samples a second on one core: every static float32 sample of the everyday families."""

from __future__ import annotations

import os
import time
import warnings

import torch

from atenforge.conformance.families import cases_of
from atenforge.conformance.gates import Environment
from atenforge.conformance.metadata import Setting
from atenforge.conformance.runner import Runner
from atenforge.conformance.runtime import Runtime
from atenforge.conformance.selection import EXHAUSTIVE, run_samples
from atenforge.conformance.subjects import subjects

_FAMILIES = (
    *("creation", "elementwise", "indexing", "matmul", "reduction", "shape"),
    *("nn/activation", "nn/conv", "nn/loss", "nn/norm", "nn/pad", "nn/pool"),
)


def main() -> None:
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])  # The worker inherits it.
    torch.set_num_threads(1)
    chosen = [
        s for family in _FAMILIES for case in cases_of(family) for s in subjects(case) if torch.float32 in s.dtypes
    ]
    runner, count, start = Runner(Runtime()), 0, time.perf_counter()
    for subject in chosen:
        setting = Setting(subject.variant, torch.float32, "static", "cpu", Environment.installed())
        count += sum(
            outcome.status != "inapplicable" for *_, outcome in run_samples(runner, subject, setting, EXHAUSTIVE)
        )
    seconds = time.perf_counter() - start
    runner.runtime.close()
    print(f"{count} samples in {seconds:.1f} s: {count / seconds:.0f} a second")


if __name__ == "__main__":
    main()
