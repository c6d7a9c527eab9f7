from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from atenforge.conformance import OpCase, reference_device, sample, torch_version
from atenforge.ops import FLOATS, HALVES, aten
from atenforge.ops.nn.norm import batch, layer, samples, weight

_SAVED_ON_CUDA: dict[str, Any] = {
    "reason": "in eval mode CUDA returns the statistics, where the CPU and the file return empty tensors",
    "stage": "mismatch",
    "enabled_if": reference_device == "cuda",
}
_EVERY_NORM = (batch.batch_norm, batch.instance_norm, layer.group_norm, layer.layer_norm)

_STANDARDIZING = [
    OpCase("nn.functional.batch_norm", batch.batch_norm),
    *(
        OpCase(name, batch.native_batch_norm).xfail(matcher=lambda given: given.args[-3] is False, **_SAVED_ON_CUDA)
        for name in ("native_batch_norm", "_native_batch_norm_legit")
    ),
    OpCase("_batch_norm_with_update", batch.batch_norm_with_update),
    *(
        OpCase(str(op), lowering, samples=drawn, op=op, dtypes=FLOATS)
        for op, lowering, drawn in (
            (aten._native_batch_norm_legit.no_stats, batch.batch_norm_without_statistics, samples.without_statistics),
            (aten._native_batch_norm_legit_no_training.default, batch.batch_norm_in_eval, samples.in_one_mode),
            (aten._batch_norm_no_update.default, batch.batch_norm_no_update, samples.in_one_mode),
        )
    ),
    *(
        OpCase(str(op), lowering, samples=drawn, op=op, dtypes=FLOATS)
        for op, lowering, drawn in (
            (aten._native_batch_norm_legit_functional.default, batch.batch_norm_functional, samples.in_both_modes),
            (
                aten._batch_norm_with_update_functional.default,
                batch.batch_norm_with_update_functional,
                samples.in_one_mode,
            ),
        )
    ),
    *(
        OpCase(
            f"{op.__name__}.statistics",
            lowering,
            samples=samples.tracked,
            op=samples.with_statistics(op),
            dtypes=FLOATS,
        )
        for op, lowering in ((functional.batch_norm, batch.batch_norm), (functional.instance_norm, batch.instance_norm))
    ),
    OpCase("nn.functional.instance_norm", batch.instance_norm),
    OpCase("nn.functional.layer_norm", layer.layer_norm),
    OpCase("native_layer_norm", layer.native_layer_norm),
    OpCase("nn.functional.group_norm", layer.group_norm),
    OpCase("native_group_norm", layer.native_group_norm, enabled_if=torch_version >= "2.13").xfail(
        reason="PyTorch's kernel reads the weight and the bias as if they had no gaps",
        stage="mismatch",
        mode="strided",
        dtypes=[torch.float64],
        matcher=lambda given: given.input.numel() and not all(x.is_contiguous() for x in given.tensors[1:]),
    ),
    OpCase(
        "native_group_norm.images",
        layer.native_group_norm,
        samples=lambda make: [sample(make(2, 6, 3, 4), make(6), make(6), 2, 6, 12, 3, 1e-5)],
        op=aten.native_group_norm.default,
        dtypes=FLOATS,
    ),
    OpCase(
        "norms.mixed_precision", *_EVERY_NORM, samples=samples.mixed_precision, op=samples.every_norm, dtypes=HALVES
    ),
    OpCase(
        "norms.off_centre",
        *_EVERY_NORM,
        samples=samples.off_centre,
        op=samples.every_norm,
        dtypes=[torch.float32, torch.float64],
    )
    .tolerance({torch.float32: (0, 2e-3)}, reason="the mean is a float32 near 4096, where those lie 5e-4 apart")
    .tolerance(
        {torch.float64: (0, 1e-11)}, reason="float64s near 4096 lie 9e-13 apart, and the results differ by 1.5e-12"
    ),
]
_ROUNDED_MOMENTS = "PyTorch rounds the statistics to the parameters' dtype, and x * scale + shift cancels at the mean"
_ROUNDED_STEPS = "PyTorch rounds each step to half precision"

CASES = [
    *(case.judged_in_float64(dtypes=[*HALVES, torch.float32], reason=_ROUNDED_MOMENTS) for case in _STANDARDIZING),
    OpCase("nn.functional.rms_norm", layer.rms_norm),
    OpCase("nn.functional.local_response_norm", aten.avg_pool2d.default, aten.pow.Tensor_Scalar).judged_in_float64(
        reason=_ROUNDED_STEPS
    ),
    OpCase("nn.functional.normalize", aten.linalg_vector_norm.default).judged_in_float64(reason=_ROUNDED_STEPS),
    OpCase(
        "_weight_norm",
        weight.weight_norm,
        samples=samples.directions,
        op=aten._weight_norm.default,
        resize=samples.not_empty,
        dtypes=FLOATS,
    )
    .judged_in_float64(reason=_ROUNDED_STEPS)
    .differentiated()
    .gradient_fixes_sizes("PyTorch's definition, which autograd follows, takes plain sizes"),
    OpCase(
        "_weight_norm_interface",
        weight.weight_norm_with_lengths,
        samples=samples.outer_directions,
        op=aten._weight_norm_interface.default,
        resize=samples.not_empty,
        dtypes=FLOATS,
    ),
]
