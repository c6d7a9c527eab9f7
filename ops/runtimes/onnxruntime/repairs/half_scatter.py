"""ONNX Runtime's scatter kernels take half precision, but fail at run time if asked to reduce in it."""

from __future__ import annotations

import functools
from typing import Any

import torch

from atenforge.ops import HALVES, Builder, Tensor, expands


def _in_float32(op: str, g: Builder, x: Tensor, index: Tensor, updates: Tensor, **attributes: Any) -> Tensor | None:
    if attributes.get("reduction", "none") == "none":
        return None
    return g.emit(op, [x.to(torch.float32), index, updates.to(torch.float32)], attributes)[0].to(x.dtype)


for _op in ("ScatterElements", "ScatterND"):
    expands(_op, HALVES, repair=True)(functools.partial(_in_float32, _op))
