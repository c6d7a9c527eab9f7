"""Finds the model's own code on Python's stack."""

from __future__ import annotations

import contextlib
import functools
import linecache
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType, TracebackType

from atenforge.converters.engine.torch_internals import SYMBOLIC_TYPES, TORCH_FOLDER
from atenforge.converters.frontends.eager.internals import MODULE_CALL
from atenforge.converters.frontends.eager.rewriting.sources import is_standard
from atenforge.ops.core.tensor import Origin

_PACKAGE = __file__.removesuffix(os.path.join("converters", "frontends", "eager", "frames.py"))
_OURS = (os.path.join(_PACKAGE, "converters", ""), os.path.join(_PACKAGE, "ops", "core", ""))
# Code that only passes a call on between the model and the capture.
_RELAYS = (
    contextlib.__file__,
    *(TORCH_FOLDER + name for name in ("overrides.py", "_ops.py", "_tensor.py", "fx/experimental")),
    *(TORCH_FOLDER + name for name in ("utils/_device.py", "utils/_pytree.py")),
)


@functools.cache
def is_ours(filename: str) -> bool:
    return (filename.startswith(_OURS) and not filename.endswith("_test.py")) or filename.startswith(_RELAYS)


def is_models(frame: FrameType) -> bool:
    filename = frame.f_code.co_filename
    return not (is_ours(filename) or is_torch(frame) or is_standard(filename))


def is_torch(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(TORCH_FOLDER)


def is_torchs_number(frame: FrameType) -> bool:
    """Whether it is a method of torch's own symbolic numbers, in which `torch.func`'s tensors give their sizes."""
    return is_torch(frame) and type(frame.f_locals.get("self")) in SYMBOLIC_TYPES


@functools.lru_cache(maxsize=4096)
def source_line(filename: str, line: int) -> str:
    """Only the file's name is kept, as exported files get passed on."""
    return f"{os.path.basename(filename)}:{line}: {linecache.getline(filename, line).strip()}".rstrip(": ")


def unwound(traceback: TracebackType | None) -> list[tuple[FrameType, int]]:
    """The model's frames that an exception passed through, innermost first, each with its line."""
    frames = []
    while traceback is not None:
        frames.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    return [(frame, line) for frame, line in reversed(frames) if not is_ours(frame.f_code.co_filename)]


class Stack:
    """The frames below the one that calls the model."""

    def __init__(self, module_paths: Mapping[int, str]) -> None:
        self._module_paths = module_paths
        self.root: FrameType | None = None

    def frames(self) -> Iterator[FrameType]:
        """Innermost first, without the capture's own."""
        frame: FrameType | None = sys._getframe(1)
        while self.root is not None and frame is not None and frame is not self.root:
            if not is_ours(frame.f_code.co_filename):
                yield frame
            frame = frame.f_back

    def site(self) -> tuple[str, int]:
        frame = next(self.frames(), None)
        return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)

    def origin(self, op: str, frames: Iterable[tuple[FrameType, int]] | None = None) -> Origin:
        """The innermost module that is being called, and the innermost line that is not torch's if there is one."""
        module: str | None = None
        users = innermost = None
        for frame, line in ((frame, 0) for frame in self.frames()) if frames is None else frames:
            innermost = innermost or (frame, line)
            if frame.f_code is MODULE_CALL and module is None:
                module = self._module_paths.get(id(frame.f_locals.get("self")))
            elif users is None and not is_torch(frame):
                users = frame, line
            if users and module is not None:
                break
        if (found := users or innermost) is None:
            return Origin(op)
        frame, line = found
        return Origin(op, module or "", source_line(frame.f_code.co_filename, line or frame.f_lineno))
