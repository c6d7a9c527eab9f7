from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.ops import aten
from atenforge.ops.nn.distance import pairs, samples

CASES = [
    OpCase("nn.functional.cosine_similarity", pairs.cosine_similarity).judged_in_float64(
        reason="PyTorch rounds the unit vectors to half precision"
    ),
    OpCase("nn.functional.pairwise_distance", pairs.pairwise_distance),
    OpCase("cdist", pairs.cdist),
    OpCase("nn.functional.pdist", pairs.pdist),
    *(
        OpCase(str(op), lowering, samples=drawn, op=op, dtypes=[torch.float32, torch.float64])
        for op, lowering, drawn in (
            (aten._cdist_forward.default, pairs.cdist, samples.two_sets),
            (aten._euclidean_dist.default, pairs.euclidean_by_product, samples.apart),
            (aten._pdist_forward.default, pairs.pdist, samples.one_set),
        )
    ),
]
