"""Public names that are imported on first use, so that the command line starts without torch."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazy_names(package: str, by_module: Mapping[str, Sequence[str]]) -> tuple[list[str], Callable[[str], Any]]:
    """A package's `__all__` and `__getattr__`."""
    homes = {name: module for module, names in by_module.items() for name in names}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return sorted(homes), get
