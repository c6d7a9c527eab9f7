"""The process that runs models, so that a crash or a hang takes nothing else with it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from atenforge.conformance.devices.choice import DeviceChoice
from atenforge.conformance.devices.raw import RawTensor, from_array, to_array
from atenforge.conformance.devices.recipes import recipe


class _Worker:
    """A method for each request."""

    def start(self, choice: DeviceChoice) -> tuple[str, str]:
        before = set(os.environ.items())
        self._choice, self._device = choice, choice.start()
        self._environment = dict(os.environ.items() - before)
        return self._device.runtime, self._device.description

    def load(self, model: bytes) -> None:
        self._device.load(model)

    def run(self, inputs: Sequence[RawTensor]) -> list[RawTensor]:
        outputs = self._device.run([to_array(*raw) for raw in inputs])
        return [from_array(np.asarray(output)) for output in outputs]

    def fallbacks(self) -> list[str]:
        return sorted(set(self._device.fallbacks()))

    def recipe(self, model: bytes) -> dict[str, Any]:
        return recipe(self._choice, self._device, model) | {"environment": self._environment}


def serve(connection: Connection) -> None:
    """Answers (request, *arguments) with (True, result) or (False, message)."""
    worker = _Worker()
    while True:
        try:
            request, *arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((True, getattr(worker, request)(*arguments)))
        except Exception as error:
            connection.send((False, str(error) or type(error).__name__))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
