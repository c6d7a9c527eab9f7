from __future__ import annotations

import torch

from atenforge.conformance import OpCase, Sample
from atenforge.ops import aten
from atenforge.ops.shape import copies, diagonals, joining, rearranging, samples, sizes, views

_COUNT = "the number of results depends on the size"
_INDICES = (torch.int32, torch.int64)


def _if_output_size_holds(sample: Sample) -> Sample | None:
    return None if "output_size" in sample.kwargs and not sample.input.numel() else sample


def _unless_empty(sample: Sample) -> Sample | None:
    """The CPU kernel returns an empty input as it is, against the shape that torch.export gives the result."""
    return sample if sample.input.numel() else None


CASES = [
    OpCase("view", views.reshape),
    OpCase("reshape", views.reshape),
    OpCase("_unsafe_view", views.reshape, opinfo="view", op=aten._unsafe_view.default),
    OpCase("view_as", views.reshape_as),
    OpCase("reshape_as", views.reshape_as),
    OpCase("flatten", views.flatten),
    OpCase("unflatten", views.unflatten),
    OpCase("unsqueeze", views.unsqueeze),
    OpCase("squeeze", views.squeeze),
    OpCase("expand", views.expand),
    OpCase("broadcast_to", views.expand),
    OpCase("expand_as", views.expand_as),
    OpCase("permute", views.permute),
    OpCase("transpose", views.transpose),
    OpCase("t", views.reverse_dims),
    OpCase("T", views.reverse_dims),
    OpCase("select", views.select),
    OpCase("slice", views.slice_),
    OpCase("narrow", views.narrow),
    OpCase("clone", copies.identity),
    *(
        OpCase(str(op), copies.identity, opinfo="t", op=op)
        for op in (aten.alias.default, aten.contiguous.default, aten.detach.default, aten.lift_fresh.default)
    ),
    OpCase("aten.resolve_conj", copies.identity, opinfo="t", op=aten.resolve_conj.default),
    OpCase("aten.resolve_neg", copies.identity, opinfo="t", op=aten.resolve_neg.default),
    OpCase("to.other", copies.type_as, samples=samples.pairs_of_dtypes, op=aten.to.other),
    OpCase("to.dtype_layout", copies.to, samples=samples.casts, op=aten.to.dtype_layout),
    OpCase("_to_copy", copies.to, samples=samples.casts, op=aten._to_copy.default),
    OpCase("sym_size", sizes.size, samples=samples.dims, op=aten.sym_size.int),
    OpCase("sym_numel", sizes.numel, opinfo="t", op=aten.sym_numel.default),
    OpCase("_local_scalar_dense", sizes.item, opinfo="item", op=aten._local_scalar_dense.default),
    OpCase("movedim"),
    OpCase("hstack"),
    OpCase("ravel"),
    OpCase("atleast_2d"),
    OpCase("t_copy", views.reverse_dims),
    OpCase("chunk", joining.chunk, fixed_dims=_COUNT),
    OpCase("unsafe_chunk", joining.chunk, fixed_dims=_COUNT),
    OpCase("type_as", copies.type_as, samples=samples.pairs_of_dtypes, op=aten.type_as.default),
    OpCase("to", copies.to),
    OpCase("copy", copies.copy, samples=samples.copies, op=aten.copy.default),
    OpCase("item", sizes.item),
    OpCase("cat", joining.cat),
    OpCase("stack", joining.stack),
    OpCase("split", joining.split, joining.split_with_sizes, fixed_dims=_COUNT),
    OpCase("split_with_sizes", joining.split_with_sizes),
    OpCase("unbind", joining.unbind, fixed_dims=_COUNT),
    OpCase("diff", joining.diff).judged_in_float64(reason="PyTorch rounds each order of differences to half precision"),
    OpCase("repeat", rearranging.repeat),
    OpCase("tile", rearranging.repeat),
    OpCase("repeat_interleave", rearranging.repeat_interleave, resize=_if_output_size_holds),
    OpCase(
        "repeat_interleave.Tensor",
        samples=samples.repeats,
        op=torch.repeat_interleave,
        dtypes=_INDICES,
        resize=_if_output_size_holds,
    ),
    *(OpCase(n, getattr(rearranging, n)) for n in ("flip", "fliplr", "flipud", "rot90", "roll")),
    OpCase("fft.fftshift", rearranging.fftshift),
    OpCase("fft.ifftshift", rearranging.ifftshift),
    OpCase("nn.functional.pixel_shuffle", rearranging.pixel_shuffle),
    OpCase("nn.functional.pixel_unshuffle", rearranging.pixel_unshuffle, resize=_unless_empty),
    OpCase("nn.functional.channel_shuffle", rearranging.channel_shuffle),
    OpCase("native_channel_shuffle", opinfo="nn.functional.channel_shuffle", op=torch.native_channel_shuffle),
    OpCase("tril", diagonals.tril),
    OpCase("triu", diagonals.triu),
    OpCase("diagonal", diagonals.diagonal),
    OpCase("linalg.diagonal", diagonals.diagonal),
    OpCase("diagonal_scatter", diagonals.diagonal_scatter),
    OpCase("diag_embed", diagonals.diag_embed),
    OpCase("diag", diagonals.diag),
    OpCase("diagflat", diagonals.diagflat),
    OpCase("block_diag", diagonals.block_diag),
]
