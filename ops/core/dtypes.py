"""Groups of dtypes, and their ONNX names."""

from __future__ import annotations

import torch
from onnx import TensorProto

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
COMPLEX = (torch.complex32, torch.complex64, torch.complex128)
FLOAT8S = (torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz)
NIBBLES: tuple[torch.dtype, torch.dtype] = (torch.int4, torch.uint4)  # type: ignore[attr-defined, unused-ignore]
INT4, UINT4 = NIBBLES

_COMPUTED_TYPES: dict[torch.dtype, int] = {
    torch.bool: TensorProto.BOOL,
    torch.uint8: TensorProto.UINT8,
    torch.uint16: TensorProto.UINT16,
    torch.uint32: TensorProto.UINT32,
    torch.uint64: TensorProto.UINT64,
    torch.int8: TensorProto.INT8,
    torch.int16: TensorProto.INT16,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
}
# The others only hold values, which a Cast or a DequantizeLinear reads. No table of kernels lists them.
ONNX_TYPES: dict[torch.dtype, int] = _COMPUTED_TYPES | {
    torch.float8_e4m3fn: TensorProto.FLOAT8E4M3FN,
    torch.float8_e4m3fnuz: TensorProto.FLOAT8E4M3FNUZ,
    torch.float8_e5m2: TensorProto.FLOAT8E5M2,
    torch.float8_e5m2fnuz: TensorProto.FLOAT8E5M2FNUZ,
    INT4: TensorProto.INT4,
    UINT4: TensorProto.UINT4,
}
TORCH_TYPES = {number: dtype for dtype, number in ONNX_TYPES.items()}
# Keyed as op schemas and kernel tables spell them: "float", "int64".
BY_ONNX_NAME = {TensorProto.DataType.Name(number).lower(): dtype for dtype, number in _COMPUTED_TYPES.items()}


def is_integral(dtype: torch.dtype) -> bool:
    """True for integers and bool."""
    return not (dtype.is_floating_point or dtype.is_complex)


def opmath(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which PyTorch computes results of `dtype`."""
    if dtype in HALVES:
        return torch.float32
    return torch.complex64 if dtype == torch.complex32 else dtype


def complex_of(dtype: torch.dtype) -> torch.dtype:
    return torch.complex64 if dtype == torch.bfloat16 else dtype.to_complex()


def packed_nibbles(values: torch.Tensor) -> torch.Tensor:
    """The low four bits of each byte, two to a byte along the last axis, with the first in the lower half."""
    nibbles = torch.nn.functional.pad(values.view(torch.uint8) & 15, [0, values.shape[-1] % 2])
    return nibbles[..., ::2] | nibbles[..., 1::2] << 4


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe(tensor: torch.Tensor) -> str:
    """`float32[2, 3]`."""
    return f"{dtype_name(tensor.dtype)}{list(tensor.shape)}"
