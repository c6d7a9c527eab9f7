"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance.spec.modules import module_case
from atenforge.ops.nn.pad import padding

CASES = [
    module_case(f"{kind}Pad{rank}d", padding.pad)
    for kind in ("Circular", "Constant", "Reflection", "Replication", "Zero")
    for rank in (1, 2, 3)
]
