"""Tensors as they travel between the harness and its worker: (ONNX element type, shape, bytes)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

RawTensor = tuple[int, Sequence[int], bytes]


def to_array(element_type: int, shape: Sequence[int], data: bytes) -> NDArray[Any]:
    return np.frombuffer(data, helper.tensor_dtype_to_np_dtype(element_type)).reshape(shape).copy()


def from_array(array: NDArray[Any]) -> RawTensor:
    return element_type_of(array), array.shape, array.tobytes()


def element_type_of(array: NDArray[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)
