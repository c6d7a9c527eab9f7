from __future__ import annotations

from atenforge.conformance import OpCase
from atenforge.ops import aten
from atenforge.ops.nn.dropout import masks, samples

CASES = [
    OpCase(f"{op}.inactive", masks.dropout, samples=samples.inactive, op=op)
    for op in (aten.dropout.default, aten.feature_dropout.default)
]
