"""PyTorch models to ONNX files that give PyTorch's answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from atenforge._lazy import lazy_names

if TYPE_CHECKING:
    from atenforge.converters.api import check as check
    from atenforge.converters.api import export as export
    from atenforge.converters.api import verify as verify
    from atenforge.converters.errors import ExportError as ExportError
    from atenforge.converters.extension import lowers as lowers
    from atenforge.converters.frontends.exported.translation import translation_table as translation_table
    from atenforge.converters.frontends.torchscript.text import parse_ir as parse_ir
    from atenforge.converters.profiles import Profile as Profile
    from atenforge.converters.program import Program as Program

__version__ = "0.1.0"

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "converters.api": ["check", "export", "verify"],
        "converters.errors": ["ExportError"],
        "converters.extension": ["lowers"],
        "converters.profiles": ["Profile"],
        "converters.program": ["Program"],
        "converters.frontends.torchscript.text": ["parse_ir"],
        "converters.frontends.exported.translation": ["translation_table"],
    },
)
