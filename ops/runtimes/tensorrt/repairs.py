"""What differs for TensorRT from a file for CUDA. These are tried before ONNX Runtime's repairs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from atenforge.ops.core.dtypes import HALVES
from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.rewrites import Rewrites
from atenforge.ops.core.sizes import same
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.runtimes.device_tables import read_table
from atenforge.ops.runtimes.tensorrt.parser import TABLE_PATH

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

REPAIRS = Rewrites(takes_outs=True)


def _refuse_float64(g: Builder, outs: Sequence[Like], *inputs: Tensor | None, **_: Any) -> None:
    """Single numbers pass, since Python's floats are float64 even in a model that is not."""
    if any(x is not None and x.dtype == torch.float64 and not same(x.numel, 1) for x in inputs):
        raise UnsupportedError("it needs float64 tensors, which TensorRT would compute in float32")


for _op in read_table(TABLE_PATH).kernels.keys() - {"Shape", "Size"}:
    REPAIRS.add(_op, [torch.float64])(_refuse_float64)


def _as_it_is(op: str, g: Builder, outs: Sequence[Like], *inputs: Tensor, **attributes: Any) -> Sequence[Tensor]:
    return g.append(op, inputs, attributes, outs)


# The parser has these, but not what ONNX Runtime's kernels are repaired with: an integer CumSum, a Loop, float64.
for _op in ("ReduceSum", "ReduceProd"):
    REPAIRS.add(_op, [torch.int32, torch.int64])(functools.partial(_as_it_is, _op))
REPAIRS.add("Sqrt", [*HALVES, torch.float32], fixed_in=(1, 21))(functools.partial(_as_it_is, "Sqrt"))
