"""`atenforge.export` for tests of lowerings. It takes only modules and functions, and so depends on less."""

from __future__ import annotations

from typing import Any

from atenforge.converters.frontends.eager.source import EagerSource
from atenforge.converters.program import Program
from atenforge.converters.request import Request


def export(model: Any, args: tuple[Any, ...], **options: Any) -> Program:
    return Request.of(EagerSource(model, args, {}), **options).convert().program
