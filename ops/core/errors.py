"""The ways in which a lowering declines."""

from __future__ import annotations

from collections.abc import Sequence


class UnsupportedError(Exception):
    """This call can't be made to match PyTorch. The message is the reason that the user reads."""


class DtypeTooNewError(UnsupportedError):
    """The target's opset is from before ONNX had this dtype."""


class NeedsFixedSizeError(UnsupportedError):
    """A value that is known only at run time was needed while building the graph."""

    def __init__(self, sources: Sequence[str]) -> None:
        self.sources = tuple(sources)
        super().__init__(f"needs a fixed value for {' and '.join(self.sources)}")
