"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance.spec.modules import module_case
from atenforge.ops.nn.embedding import lookup

CASES = [module_case("Embedding", lookup.embedding)]
