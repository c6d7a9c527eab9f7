"""Views, copies and casts."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.conformance import OpCase, Results, torch_version
from atenforge.conformance.exporting import past_the_dispatcher
from atenforge.conformance.spec.entries import GRADIENT_ORDERS
from atenforge.ops import aten
from atenforge.ops.shape import bits, copies, samples, sizes, strides, views

_SUMMED_IF_ONE = "autograd sums over an axis only if that was 1 in the example"
_NOT_CONTIGUOUS: dict[str, Any] = {
    "reason": "the op addresses memory, and a file's input has no strides",
    "stage": "convert",
    "mode": "strided",
}
_CASTS = "bfloat16 bool byte cdouble cfloat char double float half int long short"


def _same_where_initialized(results: Results) -> None:
    count = results.sample.input.numel()
    results.assert_close(results.actual[0].flatten()[:count], results.expected[0].flatten()[:count])


def _identical(results: Results) -> None:
    """To the bit, but that one NaN is as good as another."""
    for part in (torch.real, torch.imag) if results.expected[0].is_complex() else (torch.real,):
        actual, expected = part(results.actual[0]), part(results.expected[0])
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
        assert ((actual.signbit() == expected.signbit()) | expected.isnan()).all(), "the sign of a zero differs"


CASES = [
    OpCase("view", views.reshape),
    OpCase("view_copy", views.reshape),
    OpCase("reshape", views.reshape),
    OpCase("_unsafe_view", views.reshape, opinfo="view", op=aten._unsafe_view.default),
    OpCase("_reshape_copy", views.reshape, opinfo="view", op=aten._reshape_copy.default),
    OpCase("view_as", views.reshape_as),
    OpCase("reshape_as", views.reshape_as),
    OpCase("view.dtype", bits.view_dtype, samples=samples.bit_patterns, op=aten.view.dtype, comparison=_identical),
    OpCase("flatten", views.flatten),
    OpCase("ravel", views.flatten),
    OpCase("unflatten", views.unflatten),
    OpCase("unsqueeze", views.unsqueeze),
    OpCase("unsqueeze_copy", views.unsqueeze),
    OpCase("atleast_1d", views.atleast_1d, views.each_atleast_1d),
    OpCase("atleast_2d", views.atleast_2d, views.each_atleast_2d),
    OpCase("atleast_3d", views.atleast_3d, views.each_atleast_3d),
    OpCase("squeeze", views.squeeze, aten.squeeze.default),
    OpCase("squeeze_copy", views.squeeze),
    OpCase("expand", views.expand).gradient_fixes_sizes(_SUMMED_IF_ONE),
    OpCase("expand_copy", views.expand).gradient_fixes_sizes(_SUMMED_IF_ONE),
    OpCase("broadcast_to", views.expand).gradient_fixes_sizes(_SUMMED_IF_ONE),
    OpCase("expand_as", views.expand_as),
    OpCase("permute", views.permute),
    OpCase("permute_copy", views.permute),
    OpCase("movedim", views.movedim),
    OpCase("moveaxis", views.movedim, opinfo="movedim", op=torch.moveaxis, dtypes=[torch.float32]),
    OpCase("movedim.int", views.movedim, opinfo="transpose", op=torch.movedim, dtypes=[torch.float32]),
    OpCase("moveaxis.int", views.movedim, opinfo="transpose", op=torch.moveaxis, dtypes=[torch.float32]),
    OpCase("transpose", views.transpose),
    OpCase("transpose_copy", views.transpose),
    OpCase("swapaxes", views.transpose, opinfo="transpose", op=torch.swapaxes, dtypes=[torch.float32]),
    OpCase("swapdims", views.transpose, opinfo="transpose", op=torch.swapdims, dtypes=[torch.float32]),
    OpCase("mT", views.transpose),
    OpCase("mH", views.adjoint),
    OpCase("H", views.adjoint),
    OpCase("adjoint", views.adjoint, opinfo="mH", op=torch.adjoint, dtypes=[torch.complex64]),
    OpCase("t", views.transpose_matrix),
    OpCase("t_copy", views.transpose_matrix),
    OpCase("T", views.reverse_dims),
    OpCase("select", views.select),
    OpCase("slice", views.slice_),
    OpCase("narrow", views.narrow).xfail(
        reason="under autograd, this PyTorch needs a start that is a tensor as a plain number",
        stage="convert",
        mode=tuple(GRADIENT_ORDERS),
        matcher=lambda given: isinstance(given.args[1], torch.Tensor),
        enabled_if=torch_version < "2.10",
    ),
    OpCase("narrow_copy", views.narrow),
    OpCase("as_strided", strides.as_strided).xfail(
        matcher=lambda given: 1 not in given.input.stride(), **_NOT_CONTIGUOUS
    ),
    OpCase("as_strided_copy", strides.as_strided).xfail(**_NOT_CONTIGUOUS),
    OpCase("as_strided_scatter", strides.as_strided_scatter).xfail(**_NOT_CONTIGUOUS),
    OpCase("unfold", strides.unfold),
    OpCase("unfold_copy", strides.unfold),
    OpCase("resize_", strides.resize, comparison=_same_where_initialized).xfail(**_NOT_CONTIGUOUS),
    OpCase("resize_as_", strides.resize_as, comparison=_same_where_initialized).xfail(**_NOT_CONTIGUOUS),
    OpCase(
        "resize", strides.resize, samples=samples.resizes, op=aten.resize.default, comparison=_same_where_initialized
    ),
    OpCase(
        "sym_stride",
        strides.stride,
        samples=samples.dims,
        op=past_the_dispatcher(aten.sym_stride.int),
        dtypes=[torch.float32],
    ),
    OpCase("clone", copies.identity),
    OpCase("alias_copy", copies.identity),
    OpCase("contiguous", copies.identity),
    OpCase("resolve_conj", copies.identity),
    OpCase("resolve_neg", copies.identity),
    *(
        OpCase(str(op), copies.identity, opinfo="t", op=op, dtypes=[torch.float32, torch.complex64])
        for op in (
            aten.alias.default,
            aten.contiguous.default,
            aten.detach.default,
            aten.resolve_conj.default,
            aten.resolve_neg.default,
        )
    ),
    OpCase(
        "aten.lift_fresh.default",
        aten.lift_fresh.default,
        opinfo="t",
        op=past_the_dispatcher(aten.lift_fresh.default),
        dtypes=[torch.float32, torch.complex64],
    ),
    OpCase("to", copies.to, aten.to.device),
    *(OpCase(name, copies.to) for name in _CASTS.split()),
    OpCase("chalf", copies.chalf),
    OpCase("to.other", copies.type_as, samples=samples.pairs_of_dtypes, op=aten.to.other),
    OpCase("to.dtype_layout", copies.to, samples=samples.casts, op=aten.to.dtype_layout),
    OpCase("_to_copy", copies.to, samples=samples.casts, op=aten._to_copy.default),
    OpCase("type_as", copies.type_as, samples=samples.pairs_of_dtypes, op=aten.type_as.default),
    OpCase("copy", copies.copy, samples=samples.copies, op=aten.copy.default),
    OpCase("sym_size", sizes.size, samples=samples.dims, op=past_the_dispatcher(aten.sym_size.int)),
    OpCase("sym_numel", sizes.numel, opinfo="t", op=past_the_dispatcher(aten.sym_numel.default)),
    OpCase("_shape_as_tensor", sizes.shape_as_tensor, opinfo="t", op=aten._shape_as_tensor.default),
    OpCase("item", sizes.item),
    OpCase("_local_scalar_dense", sizes.item, opinfo="item", op=past_the_dispatcher(aten._local_scalar_dense.default)),
    OpCase("is_nonzero", sizes.is_nonzero, samples=samples.single_elements, op=aten.is_nonzero.default),
]
