"""Puts all of a user's custom ops in force."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from atenforge.converters.dropin.custom_ops import onnx_ops, translations
from atenforge.converters.dropin.custom_ops.functions import through_symbolics
from atenforge.ops.core import registry


@contextlib.contextmanager
def custom_ops(table: Mapping[Any, Any]) -> Iterator[None]:
    lowerings = {**onnx_ops.LOWERINGS, **translations.registered_symbolics(), **translations.table_entries(table)}
    with registry.overriding(lowerings), through_symbolics():
        yield
