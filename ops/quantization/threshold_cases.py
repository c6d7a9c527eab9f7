"""Values halfway between two levels, and halfway beyond the lowest and the highest, where the mask changes."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops import aten
from atenforge.ops.quantization import grids


def _halfway(make: Make) -> Iterator[Sample]:
    for scale in (0.25, 0.3):
        yield sample(
            around(make.dtype, *(steps * scale for steps in (-5.5, -4.5, 0.5, 1.5, 9.5, 10.5))), scale, -3, -8, 7
        )


CASES = [
    at_thresholds(
        "fake_quantize", aten.fake_quantize_per_tensor_affine_cachemask.default, _halfway, grids.per_tensor_with_mask
    )
]
