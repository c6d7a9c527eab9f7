from __future__ import annotations

from torch.nn import functional

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS
from atenforge.ops.nn.attention import dot_product, samples

CASES = [
    OpCase(
        "scaled_dot_product_attention.masks",
        dot_product.attention,
        samples=samples.attention,
        op=functional.scaled_dot_product_attention,
        dtypes=FLOATS,
    ).judged_in_float64(reason="PyTorch's fused kernel rounds the weights to half precision"),
]
