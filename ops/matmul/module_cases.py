"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance.spec.modules import FEATURES, module_case
from atenforge.ops import aten

CASES = [
    module_case("Linear", aten.linear.default, fixed_dims=FEATURES),
    module_case("Bilinear", aten.bilinear.default),
]
