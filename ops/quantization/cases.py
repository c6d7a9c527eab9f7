from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, aten
from atenforge.ops.quantization import grids, observers, samples

CASES = [
    *(
        OpCase(str(op), lowering, op=op, samples=drawn, dtypes=FLOATS)
        for op, lowering, drawn in (
            (aten.fake_quantize_per_tensor_affine.default, grids.per_tensor, samples.per_tensor),
            (aten.fake_quantize_per_tensor_affine.tensor_qparams, grids.per_tensor, samples.grid_in_tensors),
            (aten.fake_quantize_per_tensor_affine_cachemask.default, grids.per_tensor_with_mask, samples.per_tensor),
            (
                aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default,
                grids.per_tensor_if_enabled,
                samples.switched,
            ),
            (aten.fake_quantize_per_channel_affine.default, grids.per_channel, samples.per_channel),
            (aten.fake_quantize_per_channel_affine_cachemask.default, grids.per_channel_with_mask, samples.per_channel),
            (
                aten._fake_quantize_learnable_per_tensor_affine.default,
                grids.learnable_per_tensor,
                samples.learned_per_tensor,
            ),
            (
                aten._fake_quantize_learnable_per_channel_affine.default,
                grids.learnable_per_channel,
                samples.learned_per_channel,
            ),
        )
    ),
    *(
        OpCase(
            str(op),
            lowering,
            op=samples.with_state(op),
            samples=samples.observed,
            dtypes=[torch.float32],
            resize=samples.with_statistics,
        )
        for op, lowering in (
            (aten.fused_moving_avg_obs_fake_quant.default, observers.observed_fake_quantize),
            (aten._fused_moving_avg_obs_fq_helper.default, observers.observe_and_snap),
            (aten._fused_moving_avg_obs_fq_helper_functional.default, observers.observe_and_snap_functional),
        )
    ),
]
