"""Torch's functions that read sizes or values before they call an op, written again so that those stay symbolic."""

from atenforge.converters.frontends.eager.overrides import (  # noqa: F401  They fill the table.
    construction,
    foreach,
    functional,
    indexing,
    layout,
    pieces,
    products,
    reading,
    sparse,
    wrappers,
)
from atenforge.converters.frontends.eager.overrides.table import ON_SUBCLASSES, TABLE

__all__ = ["ON_SUBCLASSES", "TABLE"]
