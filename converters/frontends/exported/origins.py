"""Where in the user's model an FX node comes from."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from torch import fx

from atenforge.converters.engine.torch_internals import TORCH_FOLDER
from atenforge.ops.core.tensor import Origin

_FRAME = re.compile(r'File "([^"]+)", line (\d+), in .*\n?(?: {4}(.*))?')


def origin_of(node: fx.Node) -> Origin:
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    name = str(node.target) if hasattr(node.target, "namespace") else getattr(node.target, "__name__", "")
    return Origin(name, modules[-1] if modules else "", _source_line(node.meta.get("stack_trace") or ""))


@functools.lru_cache(maxsize=4096)
def _source_line(stack_trace: str) -> str:
    """The innermost frame that is the user's. Only the file's name is kept, as exported files get passed on."""
    frames = [frame for frame in _FRAME.findall(stack_trace) if not frame[0].startswith("<eval_with_key>")]
    frames = [frame for frame in frames if not frame[0].startswith(TORCH_FOLDER)] or frames
    if not frames:
        return ""
    path, line, code = frames[-1]
    return f"{Path(path).name}:{line}: {code}".rstrip(": ")
