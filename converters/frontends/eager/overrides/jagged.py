"""Jagged tensors. torch's own subclass turns their ops into ops on the packed rows, once it can wrap traced ones."""

from __future__ import annotations

import sys
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import TORCH_FOLDER
from atenforge.converters.frontends.eager.frames import is_ours
from atenforge.converters.frontends.eager.overrides import reading  # noqa: F401  Its refusal is wrapped here.
from atenforge.converters.frontends.eager.overrides.table import TABLE, method
from atenforge.converters.frontends.eager.trace import Trace

_refuse_storage = TABLE[torch.Tensor.untyped_storage]


@method("untyped_storage", in_transforms=True)
def _storage(trace: Trace, x: torch.Tensor) -> Any:
    """The wrapper asks how large the memory of its rows is, and never reads it."""
    caller = sys._getframe()
    while caller.f_back and is_ours(caller.f_code.co_filename):
        caller = caller.f_back
    if caller.f_code.co_filename.startswith(f"{TORCH_FOLDER}nested/"):
        return torch.UntypedStorage(0)
    return _refuse_storage(trace, x)
