from __future__ import annotations

import torch
from torch.nn import functional

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, HALVES, aten
from atenforge.ops.nn.norm import batch, layer, samples, weight

CASES = [
    OpCase("nn.functional.batch_norm", batch.batch_norm),
    OpCase("native_batch_norm", batch.native_batch_norm),
    OpCase("_native_batch_norm_legit", batch.native_batch_norm),
    OpCase("_batch_norm_with_update", batch.batch_norm_with_update),
    *(
        OpCase(str(op), lowering, samples=drawn, op=op, dtypes=FLOATS)
        for op, lowering, drawn in (
            (aten._native_batch_norm_legit.no_stats, batch.batch_norm_without_statistics, samples.without_statistics),
            (aten._native_batch_norm_legit_functional.default, batch.batch_norm_functional, samples.in_both_modes),
            (aten._native_batch_norm_legit_no_training.default, batch.batch_norm_in_eval, samples.in_one_mode),
            (aten._batch_norm_no_update.default, batch.batch_norm_no_update, samples.in_one_mode),
            (
                aten._batch_norm_with_update_functional.default,
                batch.batch_norm_with_update_functional,
                samples.in_one_mode,
            ),
        )
    ),
    *(
        OpCase(f"{op.__name__}.statistics", samples=samples.tracked, op=samples.with_statistics(op), dtypes=FLOATS)
        for op in (functional.batch_norm, functional.instance_norm)
    ),
    OpCase("nn.functional.instance_norm", batch.instance_norm),
    OpCase("nn.functional.layer_norm", layer.layer_norm),
    OpCase("native_layer_norm", layer.native_layer_norm),
    OpCase("nn.functional.rms_norm", layer.rms_norm),
    OpCase("nn.functional.group_norm", layer.group_norm),
    OpCase("native_group_norm", layer.native_group_norm),
    OpCase("norms.mixed_precision", samples=samples.mixed_precision, op=samples.every_norm, dtypes=HALVES),
    OpCase(
        "norms.off_centre", samples=samples.off_centre, op=samples.every_norm, dtypes=[torch.float32, torch.float64]
    ).tolerance({torch.float32: (0, 2e-3)}, reason="the mean is a float32 near 4096, where those lie 5e-4 apart"),
    OpCase("nn.functional.local_response_norm"),
    OpCase("nn.functional.normalize"),
    OpCase(
        "_weight_norm",
        weight.weight_norm,
        samples=samples.directions,
        op=aten._weight_norm.default,
        resize=samples.not_empty,
        dtypes=FLOATS,
    ),
    OpCase(
        "_weight_norm_interface",
        weight.weight_norm_with_lengths,
        samples=samples.outer_directions,
        op=aten._weight_norm_interface.default,
        resize=samples.not_empty,
        dtypes=FLOATS,
    ),
]
for case in CASES:
    case.judged_in_float64(
        dtypes=[*HALVES, torch.float32],
        reason="PyTorch rounds the statistics to the parameters' dtype, and x * scale + shift cancels at the mean",
    )
