"""Hands each kind of model to its front end."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.export import ExportedProgram

from atenforge.converters.frontends.eager.source import EagerSource
from atenforge.converters.frontends.exported.files import load_program
from atenforge.converters.frontends.exported.source import ProgramSource
from atenforge.converters.frontends.source import Source
from atenforge.converters.frontends.torchscript.embedded import call_script
from atenforge.converters.frontends.torchscript.source import open_script


def open_source(model: Any, args: Any, kwargs: Mapping[str, Any] | None) -> Source:
    args = args if isinstance(args, tuple) else (args,)
    keywords = dict(kwargs or {})
    if script := open_script(model, args, keywords):
        return script
    if isinstance(model, str | os.PathLike):
        model = load_program(Path(model))
    if isinstance(model, ExportedProgram):
        return ProgramSource(model, args, keywords)
    return EagerSource(model, args, keywords, call_script)
