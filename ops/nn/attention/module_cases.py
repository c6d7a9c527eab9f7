"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance.spec.modules import FEATURES, module_case
from atenforge.ops import aten
from atenforge.ops.nn.attention import dot_product

CASES = [
    *(
        module_case("MultiheadAttention", aten.softmax.int, training=training, fixed_dims=FEATURES)
        for training in (False, True)
    ),
    *(
        module_case(name, dot_product.attention, training=training, fixed_dims=FEATURES)
        for name in ("TransformerEncoderLayer", "TransformerEncoder")
        for training in (False, True)
    ),
    module_case("TransformerDecoderLayer", dot_product.attention, fixed_dims=FEATURES),
    module_case("Transformer", dot_product.attention, fixed_dims=FEATURES),
]
