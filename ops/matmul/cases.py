from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance import OpCase, Sample
from atenforge.ops.matmul import matrices


def contraction(name: str, *lowerings: Callable[..., Any], **options: Any) -> OpCase:
    reason = "the order of a sum of products is the BLAS's choice, and its rounding scales with the terms"
    return OpCase(name, *lowerings, **options).tolerance(
        dict.fromkeys([torch.float32, torch.complex64], (1.3e-6, 2e-7)), of_scale=True, reason=reason
    )


def _with_broadcast_addend(sample: Sample) -> Sample | None:
    """Given an empty matrix, PyTorch's kernel forgets to broadcast the addend, against its own shape function."""
    matrix = sample.args[0]
    return sample if matrix.numel() or sample.input.shape == matrix.shape[:1] else None


CASES = [
    contraction("matmul", matrices.matmul),
    contraction("linalg.matmul", matrices.matmul, opinfo="matmul", op=torch.linalg.matmul),
    contraction("__rmatmul__", matrices.matmul),
    contraction("mm", matrices.matmul),
    contraction("bmm", matrices.matmul, variant=""),
    contraction("mv", matrices.matmul),
    OpCase("nn.functional.linear", matrices.linear),
    contraction("addmm", matrices.addmm),
    contraction("addmv", matrices.addmm, resize=_with_broadcast_addend),
    contraction("baddbmm", matrices.addmm),
]
