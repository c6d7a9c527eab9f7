"""Packed sequences, to and from padded ones.

Packed data holds the rows of step 0, then those of step 1, and so on. Step t has a row for each of the first
`batch_sizes[t]` sequences, since they are sorted with the longest first. A padded tensor is [steps, batch, ...].
"""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Like, Scalar, Tensor, aten, lowers


@lowers(aten._pack_padded_sequence.default)
def pack_padded(g: Builder, x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    x = g.transpose(x, 0, 1) if batch_first else x
    # No length is above the one before it, and the last is at least 1.
    following = g.slice(g.pad(lengths, {0: (0, 1)}, 1), 0, 1)
    lengths = g.guard(lengths, g.all(lengths >= following), "lengths must be positive, and sorted in decreasing order")
    longest = g.size_from(g.select(lengths, 0, 0), low=1)
    batch_sizes = g.sum(_within(g, lengths, longest).to(torch.int64), 1)
    present = _within(g, lengths, x.shape[0])
    return packed(g, x, present, g.size_from(g.sum(present.to(torch.int64)), low=1)), batch_sizes


@lowers(aten._pad_packed_sequence.default)
def pad_packed(
    g: Builder, data: Tensor, batch_sizes: Tensor, batch_first: bool, padding_value: Scalar, total_length: Dim
) -> tuple[Tensor, Tensor]:
    """A `total_length` that is not positive asks for the longest sequence's."""
    longest, batch = batch_sizes.shape[0], g.size_from(g.select(batch_sizes, 0, 0), low=1)
    steps = g.pick(total_length > 0, total_length, longest)
    batch_sizes = g.guard(batch_sizes, steps >= longest, "total_length is less than the longest sequence's length")
    present = presence(g, g.pad(batch_sizes, {0: (0, g.sizes.max(steps - longest, 0))}), batch)
    x = padded(g, data, g.reshape(present, [steps, batch]), padding_value)
    return g.transpose(x, 0, 1) if batch_first else x, g.sum(present.to(torch.int64), 0)


def presence(g: Builder, batch_sizes: Tensor, batch: Dim) -> Tensor:
    """[steps, batch]: whether a sequence reaches a step."""
    return g.arange(batch) < g.unsqueeze(batch_sizes, 1)


def packed(g: Builder, x: Tensor, present: Tensor, rows: Dim) -> Tensor:
    """The `rows` rows of the padded `x` that are `present`."""
    found = g.op.NonZero(g.flatten(present), out=Like(torch.int64, [1, rows]))
    return g.take(g.flatten(x, 0, 1), 0, g.squeeze(found, 0))


def padded(g: Builder, data: Tensor, present: Tensor, value: Scalar = 0) -> Tensor:
    """The rows of `data` in the places that are `present`, and `value` in the others."""
    # Counting from 1 leaves row 0 for the padding.
    numbers = g.reshape(g.cumsum(g.flatten(present).to(torch.int64), 0), present.shape)
    rows = g.cat([g.full([1, *data.shape[1:]], value, data.dtype), data], 0)
    return g.take(rows, 0, g.where(present, numbers, 0))


def _within(g: Builder, lengths: Tensor, steps: Dim) -> Tensor:
    """`presence`, from the sequences' lengths."""
    return g.unsqueeze(g.arange(steps), 1) < lengths
