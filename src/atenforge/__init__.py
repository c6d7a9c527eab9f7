"""PyTorch models to ONNX files that give PyTorch's answers."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from atenforge.converters.api import export as export
    from atenforge.converters.checking import check as check
    from atenforge.converters.errors import ExportError as ExportError
    from atenforge.converters.extension import lowers as lowers
    from atenforge.converters.profiles import Profile as Profile
    from atenforge.converters.program import Program as Program
    from atenforge.converters.translation import translation_table as translation_table
    from atenforge.converters.verifying import verify as verify

__version__ = "0.1.0"

# Imported on first use, so that the command line starts without torch.
_HOMES = {
    "ExportError": "converters.errors",
    "Profile": "converters.profiles",
    "Program": "converters.program",
    "check": "converters.checking",
    "export": "converters.api",
    "lowers": "converters.extension",
    "translation_table": "converters.translation",
    "verify": "converters.verifying",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'atenforge' has no attribute {name!r}")
    return getattr(importlib.import_module(f"atenforge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
