"""How a run, or one sample of it, can fail."""

from __future__ import annotations

from atenforge.conformance.spec.entries import Stage
from atenforge.converters.errors import ExportError


class DeviceError(ExportError):
    """The device that was asked for is absent."""


class StageError(Exception):
    """A sample failed, at this stage."""

    def __init__(self, stage: Stage, message: str, largest_error: float | None = None) -> None:
        super().__init__(message)
        self.stage, self.largest_error = stage, largest_error
