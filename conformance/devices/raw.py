"""Tensors as they travel between the harness and its worker: (ONNX element type, shape, bytes)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

RawTensor = tuple[int, Sequence[int], bytes]
# A loaded model. It gives the outputs, and the ops that the device handed back to the CPU.
Run = Callable[[Sequence[RawTensor]], tuple[list[RawTensor], list[str]]]

ITEM_SIZES = {1: 4, 2: 1, 3: 1, 4: 2, 5: 2, 6: 4, 7: 8, 9: 1, 10: 2, 11: 8, 12: 4, 13: 8, 16: 2}


def bits(element_type: int, shape: Sequence[int], data: bytes) -> Any:
    """As unsigned integers, since numpy has no bfloat16."""
    return np.frombuffer(data, f"u{ITEM_SIZES[element_type]}").reshape(shape).copy()
