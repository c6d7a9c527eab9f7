"""Holds a device's result, in float32 or half precision, against PyTorch's in float32."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.conformance.harness.eager import answer
from atenforge.conformance.random_shapes.layers import Call
from atenforge.conformance.spec.comparison import DEFAULT_TOLERANCES, Results
from atenforge.conformance.spec.entries import Scope, Tolerance
from atenforge.conformance.spec.samples import Sample

# The inputs, the sums inside a kernel and the result are each rounded.
_HALF_ROUNDINGS = 4
_LONG_SUM = Tolerance(Scope(reason="long sums, added in another order"), of_scale=DEFAULT_TOLERANCES[torch.float32][0])


def judge(call: Call, sample: Sample, actual: Sequence[torch.Tensor], dtype: torch.dtype) -> None:
    """`sample` is in float32; the device got it rounded to `dtype`. Raises AssertionError."""
    expected = answer(call.function, sample)
    assert [x.dtype for x in actual] == [dtype] * len(expected), f"the results are {[x.dtype for x in actual]}"
    for position, (got, want) in enumerate(zip(actual, expected, strict=True)):
        got, tolerances = got.float(), [_LONG_SUM] * call.sums
        if dtype != torch.float32:
            tolerances = [_of_magnitude(dtype, sample, want)]
            want = _nearest_side(call, sample, got, want, dtype) if call.jumps and got.shape == want.shape else want
        Results(sample, actual, expected, tolerances).assert_close(got, want, f"output {position}")


def _of_magnitude(dtype: torch.dtype, sample: Sample, expected: torch.Tensor) -> Tolerance:
    """A rounding's error follows the largest value on the way, however small an element of the result is."""
    magnitude = max(float(x.abs().max()) for x in (*sample.tensors, expected))
    return Tolerance(Scope(reason="half precision"), 0, _HALF_ROUNDINGS * torch.finfo(dtype).eps / 2 * magnitude)


def _nearest_side(
    call: Call, sample: Sample, actual: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    """For an input within one rounding of a threshold, the answer on whichever side the device took."""
    for factor in (1 - torch.finfo(dtype).eps, 1 + torch.finfo(dtype).eps):
        (other,) = answer(call.function, sample.with_tensors([sample.input * factor]))
        expected = torch.where((actual - other).abs() < (actual - expected).abs(), other, expected)
    return expected
