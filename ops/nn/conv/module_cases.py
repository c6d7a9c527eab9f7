"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance.spec.modules import module_case
from atenforge.ops.nn.conv import convolution

CASES = [
    module_case(f"{lazy}{kind}{rank}d", lowering)
    for lazy in ("", "Lazy")
    for kind, lowering in (("Conv", convolution.conv), ("ConvTranspose", convolution.conv_transpose))
    for rank in (1, 2, 3)
]
