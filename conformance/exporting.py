"""`atenforge.export` for tests of lowerings. It takes only modules and functions, and so depends on less."""

from __future__ import annotations

from typing import Any

from atenforge.converters.frontends.exported.capture import as_module
from atenforge.converters.frontends.exported.source import ModuleSource
from atenforge.converters.program import Program
from atenforge.converters.request import Request


def export(model: Any, args: tuple[Any, ...], **options: Any) -> Program:
    program, _ = Request.of(ModuleSource(as_module(model), args, {}), **options).convert()
    return program
