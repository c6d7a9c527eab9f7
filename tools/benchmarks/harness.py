"""Conformance samples a second on one core: every static float32 sample of the everyday families."""

from __future__ import annotations

import os
import time
import warnings

import torch

from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.spec.families import cases_of
from atenforge.conformance.spec.subjects import subjects

_FAMILIES = (
    *("creation", "elementwise", "indexing", "matmul", "reduction", "shape"),
    *("nn/activation", "nn/conv", "nn/loss", "nn/norm", "nn/pad", "nn/pool"),
)


def main() -> None:
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])  # The worker inherits it.
    torch.set_num_threads(1)
    chosen = [(family, s) for family in _FAMILIES for case in cases_of(family) for s in subjects(case)]
    with Harness(exhaustive=True, modes=["static"]) as harness:
        start = time.perf_counter()
        results = (
            r for family, s in chosen if torch.float32 in s.dtypes for r in harness.run(family, s, torch.float32)
        )
        count = sum(result.row.outcome != "inapplicable" for result in results)
        seconds = time.perf_counter() - start
    print(f"{count} samples in {seconds:.1f} s: {count / seconds:.0f} a second")


if __name__ == "__main__":
    main()
