"""Colour and progress, which only a terminal gets."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator


def verdict(text: str, *, ok: bool) -> str:
    """`text` with the line that carries its verdict, the last unindented one, in green or red."""
    lines = text.split("\n")
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        last = max(i for i, line in enumerate(lines) if not line.startswith(" "))
        lines[last] = f"\033[{32 if ok else 31}m{lines[last]}\033[0m"
    return "\n".join(lines)


@contextlib.contextmanager
def progress(label: str) -> Iterator[None]:
    """Shows the time that the block has taken so far, on a line that is gone afterwards."""
    if not sys.stderr.isatty():
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def tick() -> None:
        while not done.wait(0.5):
            print(f"\r\033[K{label}: {time.monotonic() - start:.0f} s", end="", file=sys.stderr, flush=True)
        print("\r\033[K", end="", file=sys.stderr, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
