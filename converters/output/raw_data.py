"""A weight's elements as the file holds them. PyTorch gives a 4-bit element a whole byte, and ONNX half of one."""

from __future__ import annotations

import ctypes

import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor

from atenforge.ops.core.dtypes import NIBBLES, ONNX_TYPES, packed_nibbles


def ir_tensor(weight: torch.Tensor, name: str | None = None) -> ir.TensorProtocol:
    if weight.dtype not in NIBBLES:
        return TorchTensor(weight, name)
    packed = packed_nibbles(weight.view(torch.uint8).flatten()).numpy()
    return ir.PackedTensor(packed, ir.DataType(ONNX_TYPES[weight.dtype]), shape=list(weight.shape), name=name)


def raw_bytes(weight: torch.Tensor) -> bytes:
    if weight.dtype in NIBBLES:
        return ir_tensor(weight).tobytes()
    weight = weight.contiguous()
    return ctypes.string_at(weight.data_ptr(), weight.nbytes)
