from __future__ import annotations

from atenforge.conformance import OpCase

_BROADCAST_MASK = "a mask of fewer dims is broadcast by Python code that compares the shapes"
_STEPWISE = "PyTorch rounds each intermediate to half precision"

CASES = [
    OpCase("masked.sum"),
    OpCase("masked.prod").judged_in_float64(reason=_STEPWISE),
    OpCase("masked.cumsum"),
    OpCase("masked.cumprod"),
    OpCase("masked.amax").gradient_fixes_sizes(_BROADCAST_MASK),
    OpCase("masked.amin"),
    OpCase("masked.argmax"),
    OpCase("masked.argmin"),
    OpCase("masked.mean"),
    OpCase("masked.median"),
    OpCase("masked.norm").gradient_fixes_sizes(_BROADCAST_MASK),
    OpCase("masked.var").judged_in_float64(reason=_STEPWISE),
    OpCase("masked.std"),
    OpCase("masked.softmax"),
    OpCase("masked.log_softmax").judged_in_float64(reason=_STEPWISE),
    OpCase("masked.softmin"),
    OpCase("masked.normalize"),
    OpCase("masked.logaddexp"),
    OpCase("masked.logsumexp").judged_in_float64(reason=_STEPWISE),
]
