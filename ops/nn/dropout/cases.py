from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, aten
from atenforge.ops.nn.dropout import masks, samples
from atenforge.ops.nn.dropout.samples import drawn_by, saturating, zeroing

_ELEMENTS = drawn_by(zeroing)
_CHANNELS = drawn_by(zeroing, unit_dims=lambda rank: rank - 2)
_VOLUMES = drawn_by(zeroing, unit_dims=lambda rank: 3 if rank == 5 else rank - 1)
_ALPHA_ELEMENTS = drawn_by(saturating, trains_by_default=False)
_ALPHA_CHANNELS = drawn_by(saturating, trains_by_default=False, unit_dims=lambda rank: rank - 2)

CASES = [
    *(
        OpCase(f"nn.functional.{name}", lowering, nondeterministic=True, comparison=comparison)
        for name, lowering, comparison in (
            ("dropout", masks.dropout, _ELEMENTS),
            ("dropout2d", masks.feature_dropout, _CHANNELS),
            ("dropout3d", masks.feature_dropout, _VOLUMES),
            ("alpha_dropout", masks.alpha_dropout, _ALPHA_ELEMENTS),
            ("feature_alpha_dropout", masks.feature_alpha_dropout, _ALPHA_CHANNELS),
        )
    ),
    *(
        OpCase(str(op), lowering, samples=drawn, op=op, dtypes=FLOATS, nondeterministic=True, comparison=comparison)
        for op, lowering, drawn, comparison in (
            (aten.dropout.default, masks.dropout, samples.rates, _ELEMENTS),
            (aten.feature_dropout.default, masks.feature_dropout, samples.rates, _CHANNELS),
            (aten.alpha_dropout.default, masks.alpha_dropout, samples.rates, _ALPHA_ELEMENTS),
            (aten.feature_alpha_dropout.default, masks.feature_alpha_dropout, samples.rates, _ALPHA_CHANNELS),
            (aten.native_dropout.default, masks.dropout_with_mask, samples.native, _ELEMENTS),
        )
    ),
    OpCase(
        "dropout.gradient",
        aten.bernoulli.p,
        aten.mul.Tensor,
        samples=samples.each_kind,
        op=samples.with_gradient,
        dtypes=[torch.float32],
        nondeterministic=True,
        comparison=samples.gradient_has_the_mask,
        fixed_dims="a file of gradients needs axes that are not empty",
    ),
    OpCase("native_dropout_backward", masks.dropout_backward),
]
