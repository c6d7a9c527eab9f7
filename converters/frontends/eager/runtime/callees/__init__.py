"""The functions that would force a traced number or list, and what rewritten code calls in their place."""

from atenforge.converters.frontends.eager.runtime.callees import iterables, joins, numbers  # noqa: F401  They fill the table.
from atenforge.converters.frontends.eager.runtime.callees.table import callee

__all__ = ["callee"]
