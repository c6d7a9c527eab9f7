from __future__ import annotations

from atenforge.conformance import OpCase
from atenforge.ops import aten

_MASKING = aten.where.self
_BROADCAST_MASK = "a mask of fewer dims is broadcast by Python code that compares the shapes"
_STEPWISE = "PyTorch rounds each intermediate to half precision"

CASES = [
    OpCase("masked.sum", aten.sum.dim_IntList, _MASKING),
    OpCase("masked.prod", aten.prod.dim_int, _MASKING).judged_in_float64(reason=_STEPWISE),
    OpCase("masked.cumsum", aten.cumsum.default, _MASKING),
    OpCase("masked.cumprod", aten.cumprod.default, _MASKING),
    OpCase("masked.amax", aten.amax.default, _MASKING).gradient_fixes_sizes(_BROADCAST_MASK),
    OpCase("masked.amin", aten.amin.default, _MASKING),
    OpCase("masked.argmax", aten.argmax.default, _MASKING),
    OpCase("masked.argmin", aten.argmin.default, _MASKING),
    OpCase("masked.mean", aten.sum.dim_IntList, aten.div.Tensor, _MASKING),
    OpCase("masked.median", aten.nanmedian.dim, _MASKING),
    OpCase("masked.norm", aten.linalg_vector_norm.default, _MASKING).gradient_fixes_sizes(_BROADCAST_MASK),
    OpCase("masked.var", aten.sum.dim_IntList, aten.sub.Tensor, _MASKING).judged_in_float64(reason=_STEPWISE),
    OpCase("masked.std", aten.sum.dim_IntList, aten.sqrt.default, _MASKING),
    OpCase("masked.softmax", aten.softmax.int, _MASKING),
    OpCase("masked.log_softmax", aten.log_softmax.int, _MASKING).judged_in_float64(reason=_STEPWISE),
    OpCase("masked.softmin", aten.softmax.int, aten.neg.default, _MASKING),
    OpCase("masked.normalize", aten.linalg_vector_norm.default, aten.div.Tensor, _MASKING),
    OpCase("masked.logaddexp", aten.logaddexp.default, _MASKING),
    OpCase("masked.logsumexp", aten.logsumexp.default, _MASKING).judged_in_float64(reason=_STEPWISE),
]
