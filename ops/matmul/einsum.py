"""Contractions over labelled axes, as a chain of MatMuls: runtimes run those far faster than their Einsum."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, axis, lowers, result_type, same
from atenforge.ops.matmul.matrices import working_dtype
from atenforge.ops.reduction.blocks import map_blocks, whole_or_in_blocks

Labels = Sequence[Hashable]


class Term(NamedTuple):
    """A tensor, with a label for each axis."""

    tensor: Tensor
    labels: Labels

    def size(self, label: Hashable) -> Dim:
        return self.tensor.shape[self.labels.index(label)]

    def arranged(self, order: Labels) -> Tensor:
        """With its axes in this order, and one of size 1 for each label that it lacks."""
        g = self.tensor.g
        permuted = g.permute(self.tensor, [self.labels.index(label) for label in order if label in self.labels])
        return g.unsqueeze(permuted, *(i for i, label in enumerate(order) if label not in self.labels))


def contract(g: Builder, terms: Sequence[Term], output: Labels, path: Sequence[int] | None = None) -> Tensor:
    """Multiplies the terms and sums over each label that `output` lacks. Axes of size 1 broadcast.

    `path` lists pairs of positions: the two terms leave the list, and their product joins its end.
    """
    dtype = result_type(*(term.tensor for term in terms))
    pending = [_diagonal(g, Term(x.to(working_dtype(g, x.dtype)), labels)) for x, labels in terms]
    if len(pending) > 1:
        pending = [_without_unit_axes(g, term, output) for term in pending]
    steps = iter(path or ())
    while len(pending) > 1:
        chosen = [next(steps), next(steps)] if path else [0, 1]
        a, b = (pending[i] for i in chosen)
        pending = [term for i, term in enumerate(pending) if i not in chosen]
        needed = [*output, *(label for term in pending for label in term.labels)]
        pending.insert(len(pending) if path else 0, _pair(g, a, b, list(dict.fromkeys(needed))))
    result = _summed(g, pending[0], output).arranged(output)
    return result if result.is_integral else result.to(dtype)


def _diagonal(g: Builder, term: Term) -> Term:
    """Leaves one axis for each label."""
    x, labels = term
    for second, label in enumerate(labels):
        if (first := labels.index(label)) != second:
            rest = [i for i in range(x.rank) if i not in (first, second)]
            size = x.shape[first]
            square = g.flatten(g.permute(x, [*rest, first, second]), -2)
            diagonal = g.take(square, -1, g.arange(size) * (size + 1))
            return _diagonal(g, Term(diagonal, [*(labels[i] for i in rest), label]))
    return term


def _without_unit_axes(g: Builder, term: Term, output: Labels) -> Term:
    units = [label for label in term.labels if label not in output and same(term.size(label), 1)]
    squeezed = g.squeeze(term.tensor, *map(term.labels.index, units))
    return Term(squeezed, [label for label in term.labels if label not in units])


def _summed(g: Builder, term: Term, kept: Collection[Hashable]) -> Term:
    x, labels = term
    if over := [i for i, label in enumerate(labels) if label not in kept]:
        x = g.sum(x.to(torch.int64) if x.is_integral else x, over)
    return Term(x, [label for label in labels if label in kept])


def _pair(g: Builder, a: Term, b: Term, needed: Labels) -> Term:
    """The product of two terms, summed over the labels that are not `needed`, and if possible in their order."""
    a, b = _summed(g, a, [*needed, *b.labels]), _summed(g, b, [*needed, *a.labels])
    dtype = torch.promote_types(a.tensor.dtype, b.tensor.dtype)
    a, b = Term(a.tensor.to(dtype), a.labels), Term(b.tensor.to(dtype), b.labels)
    kept = [label for label in needed if label in a.labels or label in b.labels]
    inner = [label for label in a.labels if label not in needed]
    if not inner:
        return Term(a.arranged(kept) * b.arranged(kept), kept)
    batch = [label for label in kept if label in a.labels and label in b.labels]
    free = [label for label in kept if label not in batch]
    if free and free[0] in b.labels and free[-1] in a.labels:
        a, b = b, a
    rows, columns = ([label for label in free if label in term.labels] for term in (a, b))
    depth = g.broadcast_shape(*([term.size(label) for label in inner] for term in (a, b)))
    height, width = [a.size(label) for label in rows], [b.size(label) for label in columns]
    left = g.expand(a.arranged([*batch, *rows, *inner]), [*[-1] * (len(batch) + len(rows)), *depth])
    right = g.expand(b.arranged([*batch, *inner, *columns]), [*[-1] * len(batch), *depth, *width])
    # Without batch axes, MatMul takes any number of row axes as they are.
    stacked = height if rows and not batch else [math.prod(height)]
    left = g.reshape(left, [*left.shape[: len(batch)], *stacked, math.prod(depth)])
    product = left @ g.reshape(right, [*right.shape[: len(batch)], math.prod(depth), math.prod(width)])
    return Term(g.reshape(product, [*product.shape[: len(batch)], *height, *width]), [*batch, *rows, *columns])


def _labels(subscripts: str, ellipsis_rank: int) -> list[Hashable]:
    """Letters label themselves. An ellipsis's axes count back from -1, which aligns them as broadcasting does."""
    before, ellipsis, after = subscripts.partition("...")
    return [*before, *range(-ellipsis_rank if ellipsis else 0, 0), *after]


@lowers(aten.einsum.default)
def einsum(g: Builder, equation: str, tensors: list[Tensor], *, path: Sequence[int] | None) -> Tensor:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    operands = list(zip(tensors, inputs.split(","), strict=True))
    hidden = [x.rank - len(subscripts.replace("...", "")) for x, subscripts in operands]
    if not arrow:
        uses = collections.Counter(filter(str.isalpha, inputs))
        output = "..." + "".join(sorted(letter for letter, count in uses.items() if count == 1))
    terms = [Term(x, _labels(subscripts, rank)) for (x, subscripts), rank in zip(operands, hidden, strict=True)]
    return contract(g, terms, _labels(output, max(hidden)), path)


@lowers(aten.tensordot.default)
def tensordot(g: Builder, a: Tensor, b: Tensor, dims_a: Sequence[int], dims_b: Sequence[int]) -> Tensor:
    shared = {axis(j, b.rank): axis(i, a.rank) for i, j in zip(dims_a, dims_b, strict=True)}
    labels_a, labels_b = list(range(a.rank)), [shared.get(j, a.rank + j) for j in range(b.rank)]
    output = [label for label in labels_a + labels_b if label not in shared.values()]
    return contract(g, [Term(a, labels_a), Term(b, labels_b)], output).to(a.dtype)


@lowers(aten.inner.default)
def inner(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    if a.rank and b.rank:
        return tensordot(g, a, b, [-1], [-1])
    dtype = result_type(a, b)
    return a.to(dtype) * b.to(dtype)


def _contract_three(g: Builder, terms: Sequence[Term], output: Labels, unrolled: Hashable) -> Tensor:
    """In blocks along a label of the output, since the product of the first two terms can dwarf all three."""
    if unrolled not in output:
        return contract(g, terms, output)

    def size(label: Hashable) -> Dim:
        return g.broadcast_shape([1], *([term.size(label)] for term in terms if label in term.labels))[0]

    def restricted(term: Term, items: Tensor) -> Term:
        if unrolled not in term.labels:
            return term
        # A term that has size 1 here is broadcast: every item reads its only slice.
        own = g.minimum(items, term.size(unrolled) - 1)
        return Term(g.take(term.tensor, term.labels.index(unrolled), own), term.labels)

    a, b, c = terms
    others = [label for label in output if label != unrolled]
    # The labels that the product of the first two terms must keep.
    held = [label for label in dict.fromkeys([*a.labels, *b.labels]) if label in others or label in c.labels]
    terms_each = math.prod(size(label) for label in held if label != unrolled)

    def in_blocks() -> Tensor:
        def compute(items: Tensor) -> Tensor:
            return contract(g, [restricted(term, items) for term in terms], [unrolled, *others])

        return g.movedim(map_blocks(g, compute, size(unrolled), terms_each), 0, output.index(unrolled))

    shape = [size(label) for label in output]
    return whole_or_in_blocks(g, terms_each * size(unrolled), shape, lambda: contract(g, terms, output), in_blocks)


@lowers(aten.bilinear.default)
def bilinear(g: Builder, x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    working, batch = working_dtype(g, x.dtype), range(x.rank - 1)
    terms = [Term(x.to(working), [*batch, "i"]), Term(weight, list("oij")), Term(y, [*batch, "j"])]
    product = _contract_three(g, terms, [*batch, "o"], "o").to(working)
    return (product if bias is None else product + bias.to(working)).to(x.dtype)


@lowers(aten._trilinear.default)
def trilinear(
    g: Builder,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    absent_a: Sequence[int],
    absent_b: Sequence[int],
    absent_c: Sequence[int],
    summed: Sequence[int],
    unroll_dim: int,
) -> Tensor:
    rank = a.rank + len(absent_a)

    def all_but(dims: Sequence[int]) -> list[int]:
        return sorted(set(range(rank)) - {axis(dim, rank) for dim in dims})

    terms = [Term(a, all_but(absent_a)), Term(b, all_but(absent_b)), Term(c, all_but(absent_c))]
    return _contract_three(g, terms, all_but(summed), unroll_dim).to(a.dtype)
