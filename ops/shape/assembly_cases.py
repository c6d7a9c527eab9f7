"""Joins, splits and rearrangements."""

from __future__ import annotations

import torch

from atenforge.conformance import OpCase, Sample, onnxruntime_version, sample
from atenforge.conformance.spec.entries import GRADIENT_ORDERS
from atenforge.ops import aten
from atenforge.ops.shape import diagonals, grids, joining, rearranging, samples, splitting

_PLAIN_SIZES = "PyTorch's definition, which autograd follows, takes plain sizes"
_COUNT = "the number of results is the size"
_ONE_DTYPE = [torch.float32]


def _if_output_size_holds(sample: Sample) -> Sample | None:
    return None if "output_size" in sample.kwargs and not sample.input.numel() else sample


def _unless_empty(sample: Sample) -> Sample | None:
    """The CPU kernel returns an empty input as it is, against the shape that its formula gives."""
    return sample if sample.input.numel() else None


CASES = [
    OpCase("cat", joining.cat),
    OpCase("concat", joining.cat, opinfo="cat", op=torch.concat, dtypes=_ONE_DTYPE),
    OpCase("concatenate", joining.cat, opinfo="cat", op=torch.concatenate, dtypes=_ONE_DTYPE),
    OpCase("stack", joining.stack),
    OpCase("hstack", joining.hstack),
    OpCase("vstack", joining.vstack),
    OpCase("row_stack", joining.vstack, opinfo="vstack", op=torch.row_stack, dtypes=_ONE_DTYPE),
    OpCase("dstack", joining.dstack),
    OpCase("column_stack", joining.column_stack),
    OpCase("_chunk_cat", joining.chunk_cat),
    OpCase("diff", joining.diff),
    OpCase("split", splitting.split, splitting.split_with_sizes),
    OpCase(
        "split.sizes", splitting.split_with_sizes, opinfo="split_with_sizes", op=aten.split.sizes, dtypes=_ONE_DTYPE
    ),
    OpCase("unsafe_split", splitting.split),
    OpCase("split_with_sizes", splitting.split_with_sizes),
    OpCase("split_with_sizes_copy", splitting.split_with_sizes),
    OpCase(
        "unsafe_split_with_sizes",
        splitting.split_with_sizes,
        opinfo="split_with_sizes",
        op=torch.unsafe_split_with_sizes,
        dtypes=_ONE_DTYPE,
    ),
    OpCase("chunk", splitting.chunk),
    OpCase("chunk.uneven", splitting.chunk, samples=samples.uneven_chunks, op=torch.chunk, dtypes=_ONE_DTYPE),
    OpCase("unsafe_chunk", splitting.chunk).gradient_fixes_sizes(_PLAIN_SIZES),
    OpCase("unbind", splitting.unbind, fixed_dims=_COUNT),
    OpCase("unbind_copy", splitting.unbind, fixed_dims=_COUNT),
    OpCase("tensor_split", splitting.tensor_split, fixed_dims=_COUNT).xfail(
        reason="under autograd, PyTorch reads the indices from the tensor's memory",
        stage="convert",
        mode=tuple(GRADIENT_ORDERS),
        matcher=lambda given: isinstance(given.args[0], torch.Tensor),
    ),
    OpCase(
        "tensor_split.bounds",
        splitting.tensor_split,
        samples=samples.sections,
        op=torch.tensor_split,
        dtypes=_ONE_DTYPE,
        fixed_dims=_COUNT,
    ),
    OpCase("hsplit", splitting.hsplit),
    OpCase("vsplit", splitting.vsplit),
    OpCase("dsplit", splitting.dsplit),
    OpCase("broadcast_tensors", grids.broadcast_tensors),
    OpCase("meshgrid", grids.meshgrid),
    OpCase(
        "meshgrid.default",
        grids.meshgrid,
        opinfo="cartesian_prod",
        op=lambda *x: aten.meshgrid.default(x),
        dtypes=_ONE_DTYPE,
    ),
    OpCase("cartesian_prod", grids.cartesian_prod),
    OpCase("combinations", grids.combinations).gradient_fixes_sizes(_PLAIN_SIZES),
    OpCase("repeat", rearranging.repeat),
    OpCase("tile", rearranging.repeat),
    OpCase(
        "repeat_interleave",
        rearranging.repeat_interleave,
        aten.repeat_interleave.self_int,
        resize=_if_output_size_holds,
    ),
    OpCase(
        "repeat_interleave.Tensor",
        rearranging.repeated_indices,
        samples=samples.repeats,
        op=torch.repeat_interleave,
        dtypes=[torch.int32, torch.int64],
        resize=_if_output_size_holds,
    ),
    OpCase("flip", rearranging.flip),
    OpCase("fliplr", rearranging.fliplr),
    OpCase("flipud", rearranging.flipud),
    OpCase("rot90", rearranging.rot90),
    OpCase("roll", rearranging.roll),
    OpCase("fft.fftshift", rearranging.fftshift),
    OpCase("fft.ifftshift", rearranging.ifftshift),
    OpCase("nn.functional.pixel_shuffle", rearranging.pixel_shuffle),
    OpCase("nn.functional.pixel_unshuffle", rearranging.pixel_unshuffle, resize=_unless_empty),
    OpCase("nn.functional.channel_shuffle", rearranging.channel_shuffle),
    OpCase(
        "native_channel_shuffle",
        rearranging.channel_shuffle,
        opinfo="nn.functional.channel_shuffle",
        op=torch.native_channel_shuffle,
        dtypes=_ONE_DTYPE,
    ),
    OpCase("tril", diagonals.tril),
    OpCase(
        "tril.plain",
        diagonals.tril,
        samples=lambda make: [sample(make(3, 4))],
        op=torch.tril,
        dtypes=[torch.int32],
        plain=True,
    ).xfail(reason="no int32 Trilu kernel", stage="load", mode="plain", enabled_if=onnxruntime_version < "1.29"),
    OpCase("triu", diagonals.triu),
    OpCase("diagonal", diagonals.diagonal, diagonals.diagonal_backward),
    OpCase("diagonal_copy", diagonals.diagonal),
    OpCase("linalg.diagonal", diagonals.diagonal),
    OpCase("diagonal_scatter", diagonals.diagonal_scatter),
    OpCase("fill_diagonal_", diagonals.fill_diagonal, samples=samples.diagonal_fills, op=aten.fill_diagonal_.default),
    OpCase("diag_embed", diagonals.diag_embed),
    OpCase("diag", diagonals.diag),
    OpCase("diagflat", diagonals.diagflat),
    OpCase("block_diag", diagonals.block_diag).gradient_fixes_sizes(_PLAIN_SIZES),
]
