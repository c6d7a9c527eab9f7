from __future__ import annotations

import functools
from typing import Any

import torch

from atenforge.conformance import OpCase, Sample
from atenforge.conformance.spec.costs import Cost
from atenforge.conformance.spec.entries import GRADIENT_ORDERS
from atenforge.ops import FLOATS, aten
from atenforge.ops.nn.embedding import bags, lookup, samples

_SPARSE: dict[str, Any] = {
    "reason": "with sparse=True the gradient is a sparse tensor, which a file can't return",
    "stage": "convert",
    "mode": tuple(GRADIENT_ORDERS),
    # PyTorch has no sparse gradient that is scaled by frequency, so the table of such a sample gets none.
    "matcher": lambda given: given.kwargs.get("sparse") and not given.kwargs.get("scale_grad_by_freq"),
}
_ROUNDED = "PyTorch rounds the norms, and some partial sums, to half precision"


def _leaves_the_fast_sum(given: Sample) -> bool:
    """`max_norm` makes a contiguous copy of the table."""
    options, weights = given.kwargs, given.kwargs.get("per_sample_weights")
    has_gaps = weights is not None and weights.reshape(-1).stride(0) != 1
    return options["mode"] == "sum" and options.get("padding_idx") is None and ("max_norm" not in options or has_gaps)


CASES = [
    OpCase("nn.functional.embedding", lookup.embedding).xfail(**_SPARSE),
    OpCase("aten.embedding", lookup.embedding, samples=samples.lookups, op=aten.embedding.default),
    OpCase(
        "embedding_renorm", lookup.renorm, samples=samples.renormed, op=aten.embedding_renorm.default, dtypes=FLOATS
    ),
    OpCase("nn.functional.embedding_bag", bags.embedding_bag, resize=samples.well_formed)
    .xfail(
        reason="a sum over a table or weights that are not contiguous takes another of PyTorch's paths",
        stage="convert",
        mode="strided",
        dtypes=[torch.float32, torch.float16, torch.bfloat16],
        matcher=_leaves_the_fast_sum,
    )
    .judged_in_float64(reason=_ROUNDED)
    .tolerance(
        {torch.float16: (1e-3, 5e-4)},
        matcher=lambda given: "max_norm" in given.kwargs,
        reason="both round the capped rows to float16, a unit apart at times, before the sum cancels",
    )
    .xfail(**_SPARSE)
    .xfail(
        reason="with scale_grad_by_freq=True, PyTorch's CPU kernel divides a row's gradient by another row's count",
        stage="convert",
        mode=tuple(GRADIENT_ORDERS),
        matcher=lambda given: given.kwargs.get("scale_grad_by_freq") and not given.kwargs.get("sparse"),
    )
    .gradient_fixes_sizes("with some options, PyTorch's definition or its formula takes plain sizes"),
    *(
        OpCase(str(op), lowering, samples=drawn, op=op, dtypes=FLOATS, resize=samples.well_formed)
        for op, lowering, drawn in (
            (aten.embedding_bag.default, bags.embedding_bag, samples.bags),
            (aten.embedding_bag.padding_idx, bags.embedding_bag, samples.padded_bags),
            (aten._embedding_bag.default, bags.embedding_bag_kernel, samples.padded_bags),
            (aten._embedding_bag_forward_only.default, bags.embedding_bag_forward_only, samples.padded_bags),
        )
    ),
]

COSTS = [
    Cost(
        "nn.functional.embedding_bag",
        times,
        f"the {mode}s of 10,000 bags of 10 rows of 64",
        functools.partial(torch.nn.functional.embedding_bag, mode=mode),
        lambda: [torch.randint(10**4, (10**4, 10)), torch.randn(10**4, 64)],
    )
    for mode, times in (("sum", 135), ("mean", 79))
]
