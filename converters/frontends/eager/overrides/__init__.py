"""Torch's functions that read sizes or values before they call an op, written again so that those stay symbolic."""

from atenforge.converters.frontends.eager.overrides import (  # noqa: F401  They fill the table.
    construction,
    foreach,
    functional,
    indexing,
    jagged,
    layout,
    pieces,
    reading,
    sparse,
)
from atenforge.converters.frontends.eager.overrides.table import TABLE

__all__ = ["TABLE"]
