from __future__ import annotations

import torch
from torch.nn import functional

from atenforge.conformance import OpCase, torch_version
from atenforge.ops import FLOATS, HALVES, aten
from atenforge.ops.nn.attention import cuda_samples, dot_product, kernels, layers, samples

_ROUNDED_WEIGHTS = "PyTorch's fused kernel rounds the weights to half precision"

_LARGE_SCORES = "the scores run into the hundreds, and the softmax turns their rounding into relative error"
_ROUNDED_STEPS = "PyTorch and the runtime both round to float16 between steps, at different places"
_ATTENTION, _MULTI_HEAD = "nn.functional.scaled_dot_product_attention", "nn.functional.multi_head_attention_forward"
_STEPS = (aten.linear.default, aten.softmax.int)

CASES = [
    OpCase(
        _ATTENTION,
        dot_product.attention,
        nondeterministic=True,
        comparison=samples.finite_alike,
        resize=samples.with_heads,
    ),
    OpCase(
        "scaled_dot_product_attention.without_dropout",
        dot_product.attention,
        opinfo=_ATTENTION,
        wrangler=samples.without_dropout,
        resize=samples.with_heads,
    )
    .judged_in_float64(reason=_ROUNDED_WEIGHTS)
    .tolerance({torch.float32: (1.3e-6, 1e-5)}, of_scale=True, reason=_LARGE_SCORES)
    .differentiated(),
    OpCase(
        "scaled_dot_product_attention.dropout",
        dot_product.attention,
        samples=samples.exposed_weights,
        op=functional.scaled_dot_product_attention,
        dtypes=FLOATS,
        nondeterministic=True,
        comparison=samples.weights_dropped,
        resize=samples.still_exposed,
    ),
    OpCase(_MULTI_HEAD, *_STEPS, nondeterministic=True, comparison=samples.finite_alike),
    OpCase(
        "multi_head_attention_forward.without_dropout", *_STEPS, opinfo=_MULTI_HEAD, wrangler=samples.without_dropout
    )
    .differentiated()
    .tolerance({torch.float32: (1.3e-6, 1e-5)}, of_scale=True, reason=_LARGE_SCORES)
    .judged_in_float64(reason="PyTorch rounds each step, the scores too, to half precision")
    .tolerance({torch.float16: (1e-3, 2e-3)}, of_scale=True, reason=_ROUNDED_STEPS),
    OpCase(
        "scaled_dot_product_attention.masks",
        dot_product.attention,
        samples=samples.attention,
        op=functional.scaled_dot_product_attention,
        dtypes=FLOATS,
        resize=samples.with_heads,
    )
    .judged_in_float64(reason=_ROUNDED_WEIGHTS)
    .differentiated(),
    OpCase(
        "_scaled_dot_product_attention_math",
        kernels.math_path,
        samples=samples.math_path,
        op=aten._scaled_dot_product_attention_math.default,
        dtypes=FLOATS,
        resize=samples.with_heads,
    ),
    OpCase(
        "_scaled_dot_product_flash_attention_for_cpu",
        kernels.flash_for_cpu,
        samples=samples.flash_for_cpu,
        op=aten._scaled_dot_product_flash_attention_for_cpu.default,
        dtypes=FLOATS,
        resize=samples.whole_groups,
    )
    .judged_in_float64(reason=_ROUNDED_WEIGHTS)
    .differentiated(),
    OpCase(
        "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu",
        kernels.flash_for_cpu,
        resize=samples.whole_groups,
        enabled_if=torch_version >= "2.16",
    )
    .judged_in_float64(reason=_ROUNDED_WEIGHTS)
    .tolerance({torch.float32: (1.3e-6, 1e-5)}, of_scale=True, reason=_LARGE_SCORES),
    *(
        OpCase(
            str(op),
            lowering,
            samples=drawn,
            op=cuda_samples.on_cpu(op),
            dtypes=[*HALVES, torch.float32],
            resize=samples.whole_groups,
        )
        for op, lowering, drawn in (
            (aten._scaled_dot_product_flash_attention.default, kernels.flash, samples.flash),
            (aten._scaled_dot_product_efficient_attention.default, kernels.efficient, samples.efficient),
        )
    ),
    *(
        OpCase(str(op), lowering, samples=drawn, op=op, dtypes=FLOATS, resize=samples.not_empty)
        .judged_in_float64(reason="PyTorch rounds each step of the layer to half precision")
        .tolerance({torch.float16: (1e-3, 1e-3)}, of_scale=True, reason=_ROUNDED_STEPS)
        for op, lowering, drawn in (
            (aten._native_multi_head_attention.default, layers.multi_head_attention, samples.multi_head),
            (aten._transformer_encoder_layer_fwd.default, layers.encoder_layer, samples.encoder_layers),
        )
    ),
]
