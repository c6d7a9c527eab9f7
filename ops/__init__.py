"""What a lowering is written with. The families are the packages beside `core` and `runtimes`."""

import torch

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.dtypes import COMPLEX, FLOATS, HALVES, INTEGERS, is_integral, opmath
from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.numbers import Number, Scalar
from atenforge.ops.core.promotion import (
    BOOL_TO_LONG,
    INT_TO_FLOAT,
    NO_OPMATH,
    PROMOTE,
    Unpromoted,
    result_type,
)
from atenforge.ops.core.registry import decomposed, lowers
from atenforge.ops.core.results import Mutating, OpenList
from atenforge.ops.core.sizes import Dim, Sym, axes, axis, broadcast_shapes, known, same, same_shape
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.expansions import expands

aten = torch.ops.aten

__all__ = [
    "BOOL_TO_LONG",
    "COMPLEX",
    "FLOATS",
    "HALVES",
    "INTEGERS",
    "INT_TO_FLOAT",
    "NO_OPMATH",
    "PROMOTE",
    "Builder",
    "Dim",
    "Like",
    "Mutating",
    "Number",
    "OpenList",
    "Scalar",
    "Sym",
    "Tensor",
    "Unpromoted",
    "UnsupportedError",
    "aten",
    "axes",
    "axis",
    "broadcast_shapes",
    "decomposed",
    "expands",
    "is_integral",
    "known",
    "lowers",
    "opmath",
    "result_type",
    "same",
    "same_shape",
]
