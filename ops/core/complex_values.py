"""ONNX has no complex kernels, so an op on complex tensors becomes ops on their real and imaginary parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.legalizer import rewrite
from atenforge.ops.core.rewrites import EXPANSIONS
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

_LINEAR = op_set(
    """Add AveragePool Col2Im Compress Concat CumSum DepthToSpace Expand Gather GatherElements GatherND Identity Neg
    Pad ReduceMean ReduceSum Reshape ReverseSequence ScatterElements ScatterND Slice SpaceToDepth Split Squeeze Sub
    Tile Transpose Trilu Unsqueeze Where"""
)
_BILINEAR = op_set("Conv ConvTranspose Einsum MatMul Mul")


def emit_complex(
    g: Builder, op: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any], outs: Sequence[Like]
) -> Sequence[Tensor]:
    real_outs = [Like(out.dtype.to_real(), out.shape) for out in outs]

    def on(*operands: Tensor | None) -> Sequence[Tensor]:
        return g.emit(op, operands, attributes, real_outs)

    def on_part(part: int) -> Sequence[Tensor]:
        return on(*(x.parts[part] if x is not None and x.parts else x for x in inputs))

    present = [x for x in inputs if x is not None]
    if op in ("Add", "Sub") and not all(x.is_complex for x in present):
        raise TypeError(f"{op} got mixed dtypes: {present}")
    if expanded := rewrite(g, EXPANSIONS, op, inputs, attributes):
        return expanded
    if op in _LINEAR and attributes.get("reduction", "add") in ("none", "add"):
        return [g.complex(real, imag) for real, imag in zip(on_part(0), on_part(1), strict=True)]
    if op in _BILINEAR and len(present) == 2:
        a, b = present
        if not (a.is_complex and b.is_complex):
            return [g.complex(on_part(0)[0], on_part(1)[0])]
        real = on(a.real, b.real)[0] - on(a.imag, b.imag)[0]
        return [g.complex(real, on(a.real, b.imag)[0] + on(a.imag, b.real)[0])]
    if op == "Div":
        return [_divide(g, *present)]
    if op == "Equal":
        return [on_part(0)[0] & on_part(1)[0]]
    if op in ("IsNaN", "IsInf"):
        return [on_part(0)[0] | on_part(1)[0]]
    raise UnsupportedError(f"{op} of complex numbers is not supported")


def _divide(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """Smith's algorithm: dividing through by the larger part of `b` keeps the intermediates in range."""
    if not b.is_complex:
        return g.complex(a.real / b, a.imag / b)
    real_leads = abs(b.real) >= abs(b.imag)
    large, small = g.where(real_leads, b.real, b.imag), g.where(real_leads, b.imag, b.real)
    ratio = g.where(large == 0, 0, small / large)
    scale = g.where(large == 0, 0, large + small * ratio)
    real = g.where(real_leads, a.real + g.where(large == 0, 0, a.imag * ratio), a.real * ratio + a.imag)
    imag = g.where(real_leads, a.imag - g.where(large == 0, 0, a.real * ratio), a.imag * ratio - a.real)
    return g.complex(real / scale, imag / scale)
