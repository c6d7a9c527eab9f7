"""The names that rewritten code uses."""

from atenforge.converters.frontends.eager.runtime.branches import choose, if_, truth, unless_
from atenforge.converters.frontends.eager.runtime.callees import callee
from atenforge.converters.frontends.eager.runtime.comprehensions import each, generator, list_, spread, when
from atenforge.converters.frontends.eager.runtime.loops import for_, while_
from atenforge.converters.frontends.eager.runtime.operators import and_, compare, first, item, not_, or_

__all__ = [
    "and_",
    "callee",
    "choose",
    "compare",
    "each",
    "first",
    "for_",
    "generator",
    "if_",
    "item",
    "list_",
    "not_",
    "or_",
    "spread",
    "truth",
    "unless_",
    "when",
    "while_",
]
