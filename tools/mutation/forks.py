"""An object in a forked process, which starts with all that this one has imported."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn


class ForkError(Exception):
    """The process raised, died or ran out of time."""


class Fork:
    def __init__(self, make: Callable[[], object]) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._pid = os.fork()
        if self._pid == 0:
            self._connection.close()
            _serve(make, theirs)
        os.setpgid(self._pid, self._pid)  # So that what it starts ends with it.
        theirs.close()

    def call(self, method: str, *arguments: object, seconds: float) -> Any:
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(seconds):
                raise ForkError(f"no answer in {seconds:g} s")
            succeeded, result = self._connection.recv()
        except (EOFError, OSError):
            raise ForkError("the process died") from None
        if not succeeded:
            raise ForkError(result)
        return result

    def close(self) -> None:
        self._connection.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _serve(make: Callable[[], object], connection: Connection) -> NoReturn:
    try:
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        served: object = None
        while True:
            method, arguments = connection.recv()
            try:
                served = served or make()
                connection.send((True, getattr(served, method)(*arguments)))
            except Exception:
                connection.send((False, traceback.format_exc()))
    finally:
        os._exit(0)
