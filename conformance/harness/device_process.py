"""A device in a process of its own (`devices/worker.py`), so that a crash or a hang fails only one sample."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import onnx.parser
import torch

from atenforge.conformance.devices import worker
from atenforge.conformance.devices.choice import DeviceChoice
from atenforge.conformance.harness.errors import DeviceError, StageError
from atenforge.conformance.spec.entries import Stage
from atenforge.converters.output.loaded_model import to_raw
from atenforge.ops.core.dtypes import TORCH_TYPES

_PROBE = '<ir_version: 8, opset_import: ["" : 18]> probe (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) { y = Relu(x) }'
# Otherwise glibc gives each large tensor's memory back, and the next one waits for fresh pages.
_WARM_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class Identity(NamedTuple):
    """As `Device` has them."""

    runtime: str
    description: str


def _from_raw(element_type: int, shape: Sequence[int], data: bytes) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=TORCH_TYPES[element_type])
    ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor


class DeviceProcess:
    """Holds one model at a time. After a crash or a hang, the next call starts a new worker."""

    def __init__(self, choice: DeviceChoice | None = None, timeout: float = 120) -> None:
        self.choice, self.timeout = choice or DeviceChoice(), timeout
        self._worker: tuple[subprocess.Popen[bytes], Connection] | None = None

    def load(self, model: bytes) -> None:
        if not self._worker:
            self._start()
        self._request("load", "load", model)

    def run(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [_from_raw(*raw) for raw in self._request("run", "run", [to_raw(x) for x in inputs])]

    def fallbacks(self) -> list[str]:
        """The op types of the nodes that the last run computed elsewhere than on the device."""
        return list(self._request("run", "fallbacks"))

    def recipe(self, model: bytes) -> dict[str, Any]:
        """How a reproduction starts this device."""
        if not self._worker:
            self._start()
        return dict(self._request("load", "recipe", model))

    def require_device(self) -> Identity:
        try:
            identity = self._start()
            self.load(onnx.parser.parse_model(_PROBE).SerializeToString())
            self.run([torch.ones(1, 2, 4, 4)])
            if self.fallbacks():
                raise StageError("run", "it hands even a Relu to another provider")
        except StageError as error:
            self.close()
            raise DeviceError(f"the device {self.choice.name} is not available: {error}") from None
        return identity

    def close(self) -> None:
        if self._worker:
            process, connection = self._worker
            self._worker = None
            connection.close()
            process.kill()
            process.wait()

    def _request(self, stage: Stage, *request: Any) -> Any:
        assert self._worker, "no model is loaded"
        process, connection = self._worker
        try:
            connection.send(request)
            if not connection.poll(self.timeout):
                self.close()
                raise StageError("crash", f"the runtime hung for {self.timeout:g} s in its {stage}")
            succeeded, result = connection.recv()
        except (EOFError, OSError):
            status = process.wait()
            self.close()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            raise StageError("crash", f"the runtime died in its {stage}, with {cause}") from None
        if not succeeded:
            raise StageError(stage, result)
        return result

    def _start(self) -> Identity:
        self.close()
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            command = [sys.executable, "-m", worker.__name__, str(theirs.fileno())]
            variables = _WARM_HEAP | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
            process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, env=variables)
        self._worker = process, ours
        return Identity(*self._request("load", "start", self.choice))
