"""What a runtime must offer to be tested."""

from __future__ import annotations

import abc
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Device(abc.ABC):
    """Loads and runs one model at a time, in a process of its own. An exception fails the sample, with its message.

    Name a subclass in the entry point group `atenforge.devices`, and `--device` finds it.
    """

    # `export`'s `runtime`: what the files are made for.
    runtime = "onnx"
    # Goes into the results, such as "OpenVINO 2026.5.1".
    description = ""

    def __init__(self, options: Mapping[str, str]) -> None:
        """`options` are the user's `--device-option`s. Raise, with the cause, if the device can't start."""
        self.options = options

    @abc.abstractmethod
    def load(self, model: bytes) -> None:
        """Takes this ONNX file in place of the last one."""

    @abc.abstractmethod
    def run(self, inputs: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
        """An array for each of the graph's outputs, from one for each input. bfloat16 is `ml_dtypes`'s."""

    def fallbacks(self) -> Collection[str]:
        """The op types of the nodes that the last run handed to the CPU or to another device."""
        return ()
