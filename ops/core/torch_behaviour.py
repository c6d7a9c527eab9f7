"""Where versions of PyTorch give different answers, the installed one is asked, and the lowerings follow it."""

from __future__ import annotations

import functools

import torch


@functools.cache
def truncates_arange_bounds() -> bool:
    """Until 2.13, an int64 `arange` counts its elements from truncated bounds."""
    return len(torch.arange(0, 2.5, dtype=torch.int64, device="cpu")) == 2


@functools.cache
def rounds_each_linspace_step() -> bool:
    """In half precision. 2.16 computes in float32."""
    half, wide = (torch.linspace(-2, 4, 50, dtype=dtype, device="cpu") for dtype in (torch.bfloat16, torch.float32))
    return not torch.equal(half, wide.bfloat16())


@functools.cache
def gives_negative_zero_an_angle() -> bool:
    """It is pi in 2.16."""
    return bool(torch.tensor(-0.0, device="cpu").angle() > 0)


@functools.cache
def saturates_clamp_bounds() -> bool:
    """2.16 takes a scalar bound beyond an integer dtype for that dtype's limit. Before, it wraps or is refused."""
    return not torch.zeros((), dtype=torch.uint8, device="cpu").clamp_min(-2)


@functools.cache
def saturates_float8(dtype: torch.dtype) -> bool:
    """Whether a cast takes too large a value to the largest of the dtype. Newer versions do so for float8_e4m3fn."""
    return bool(torch.tensor(1e30, device="cpu").to(dtype).float().isfinite())


@functools.cache
def adds_zero_point_before_rounding() -> bool:
    """In `quantize_per_tensor`, where it decides the level of a value that lies halfway. It differs between builds."""
    return bool(torch.quantize_per_tensor(torch.full([64], 0.5, device="cpu"), 1.0, 1, torch.quint8).int_repr()[0] == 2)


@functools.cache
def solves_by_layout() -> bool:
    """In 2.9, `linalg.solve` keeps for its gradient the factors of a contiguous matrix's transpose."""
    matrix = torch.tensor([[2.0, 1.0], [0.0, 2.0]], device="cpu")
    return not torch.equal(torch.ops.aten._linalg_solve_ex(matrix, matrix)[1], matrix)


@functools.cache
def rounds_softshrink_radius() -> bool:
    """To half precision, in 2.16. Before, it is subtracted in float32."""
    return not torch.nn.functional.softshrink(torch.tensor(0.3, dtype=torch.bfloat16, device="cpu"), 0.3)
