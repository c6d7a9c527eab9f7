"""The process that runs models, so that a crash or a hang takes nothing else with it."""

from __future__ import annotations

import sys
from multiprocessing.connection import Connection

from atenforge.conformance.devices import loader_for


def serve(connection: Connection, device: str) -> None:
    """Answers ("load", model) and ("run", inputs) with (True, result) or (False, message)."""
    while True:
        try:
            stage, payload = connection.recv()
        except EOFError:
            return
        try:
            if stage == "load":
                run = loader_for(device)(payload)
            connection.send((True, run(payload) if stage == "run" else None))
        except Exception as error:
            connection.send((False, str(error) or type(error).__name__))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), sys.argv[2])
