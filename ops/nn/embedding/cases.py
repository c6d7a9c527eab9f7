from __future__ import annotations

from atenforge.conformance import OpCase
from atenforge.ops import aten
from atenforge.ops.nn.embedding import lookup, samples

CASES = [
    OpCase("aten.embedding", lookup.embedding, samples=samples.lookups, op=aten.embedding.default),
]
