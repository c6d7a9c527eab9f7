"""A *wire* takes one leaf of the state from a run's outputs to the next run's inputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

import torch

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.memory import own_places
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.eager.state.outlines import Key, LeafType
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList
from atenforge.converters.frontends.eager.values.scalars import TracedScalar
from atenforge.converters.frontends.eager.values.tensors import Traced, actual_of, is_fixed
from atenforge.ops import Builder, Dim, Tensor, UnsupportedError
from atenforge.ops.core.numbers import scalar_dtype

Shape = tuple[int | None, ...]  # None for a size that varies.


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """A leaf, as it is at first or as one trace leaves it."""

    value: Any  # The engine's, or a stored tensor. For a list, the samples of its items.
    example: Any  # What it is for the example inputs, or None.
    shape: Shape | None  # A list has that of its items, and None without any.
    # Equal for leaves that are the same in every run. None for the others.
    constant: Hashable = None
    memory: frozenset[Hashable] = frozenset()  # What it may share memory with has one of these too.
    has_history: bool = False  # Whether autograd has recorded how it came about.

    @property
    def is_stored(self) -> bool:
        return isinstance(self.value, torch.Tensor)


def sample_of(leaf: Any, trace: Trace | None) -> Sample:
    if isinstance(leaf, list):
        items = [sample_of(item, trace) for item in leaf]
        memory = frozenset[Hashable]().union(*(item.memory for item in items))
        if trace:
            for item in leaf:
                trace.require_no_gradient(item)
        return Sample(items, None, joined(*(item.shape for item in items)), memory=memory)
    if isinstance(leaf, TracedScalar):
        return Sample(leaf.value, leaf.example, ())
    if trace and isinstance(leaf, runs.Run):
        return Sample(leaf, None, shape_of(leaf), memory=_memory(trace, leaf))
    if trace and type(leaf) is Traced:
        variable = trace.variable(leaf)
        trace.memory.require_fresh(variable)
        actual = actual_of(variable)
        constant = contents(actual) if actual is not None and is_fixed(variable) else None
        if leaf.requires_grad and leaf.is_leaf and leaf.grad is not None:
            raise UnsupportedError("it keeps a new tensor along with its grad: set that to None, or keep it apart")
        return Sample(variable, actual, shape_of(leaf), constant, _memory(trace, variable), not leaf.is_leaf)
    if isinstance(leaf, torch.Tensor):
        entry = trace.stored.entries.get(id(leaf)) if trace else None
        example = actual_of(entry.variable) if entry else leaf
        return Sample(leaf, example, tuple(leaf.shape), id(leaf), storage_of(leaf))
    return Sample(leaf, leaf, (), repr(leaf))


def contents(tensor: torch.Tensor) -> Hashable:
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format).flatten()
    return tensor.dtype, tensor.shape, flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""


def storage_of(tensor: torch.Tensor) -> frozenset[Hashable]:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return frozenset([("stored", tensor.untyped_storage().data_ptr())] if is_plain and tensor.numel() else [])


def _memory(trace: Trace, value: Any) -> frozenset[Hashable]:
    places = trace.memory.with_partners(own_places(value))
    stored = (storage_of(x.tensor) for x in trace.stored.entries.values() if id(x.variable.cell) in places)
    return frozenset[Hashable](places).union(*stored)


def shape_of(leaf: Any) -> Shape:
    if isinstance(leaf, runs.Run):
        shape = leaf.packed().shape
    else:
        shape = leaf.variable.cell.value.shape if type(leaf) is Traced else leaf.shape if torch.is_tensor(leaf) else ()
    return tuple(size if isinstance(size, int) else None for size in shape)


def joined(*shapes: Shape | None) -> Shape | None:
    given = [shape for shape in shapes if shape is not None]
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*given, strict=True)) if given else None


def _dtype(of: LeafType) -> torch.dtype:
    return of.dtype or scalar_dtype(of.kind())


@dataclasses.dataclass(eq=False)
class Wire:
    """One input of the graph, or two for a list whose items vary in shape: their elements, and a table of sizes."""

    key: Key
    name: str
    shape: Shape | None = None

    def inputs(self) -> list[tuple[str, torch.dtype, list[int | None]]]:
        dtype, shape = _dtype(self.key.type), self._shape
        if not self.key.is_list:
            return [(self.name, dtype, [*shape])]
        if None not in shape:
            return [(self.name, dtype, [None, *shape])]
        return [(self.name, dtype, [None]), (f"{self.name}.sizes", torch.int64, [None, len(shape) + 1])]

    @property
    def _shape(self) -> Shape:
        return (None,) * self.key.type.rank if self.shape is None else self.shape

    def fits(self, sample: Sample) -> bool:
        return joined(self.shape, sample.shape) == self.shape

    def declare(self, g: Builder) -> list[Tensor]:
        return [
            g.input(name, dtype, [f"{name}_dim{axis}" if size is None else size for axis, size in enumerate(shape)])
            for name, dtype, shape in self.inputs()
        ]

    def for_model(self, trace: Trace, fed: list[Tensor], example: Any) -> Any:
        """What the model finds in the leaf's place."""
        of_scalars = self.key.type.kind is not torch.Tensor
        if self.key.is_list:
            if len(fed) == 1:
                return TracedList.of(trace, [runs.Packed.of_rows(fed[0], of_scalars=of_scalars)])
            return TracedList.of(trace, [runs.Packed(fed[0], fed[1], self._shape, of_scalars)])
        if of_scalars:
            return trace.outward(trace.g.item(fed[0]), example)
        variable = Variable(fed[0])
        variable.cell.born = -1  # It was there before any branch began.
        trace.attach(variable, None if example is None else example.detach().resolve_conj().clone())
        return Traced.of(trace, variable, trace.device if example is None else example.device)

    def outputs(self, trace: Trace, sample: Sample) -> list[Tensor]:
        """The graph's values for a leaf that the trace has left."""
        g = trace.g
        if not self.key.is_list:
            value = _engines(trace, sample)
            return [value.read() if isinstance(value, Variable) else g.tensor(value, _dtype(self.key.type))]
        if not sample.value:
            return [g.constant(x) for x in self.initial(None)]
        whole = runs.pack(g, [_engines(trace, item) for item in sample.value])
        if None in self._shape:
            return [whole.flat, whole.table]
        shape: list[Dim] = [whole.length, *(size or 0 for size in self._shape)]
        return [g.reshape(whole.flat, shape)]

    def initial(self, sample: Sample | None) -> list[torch.Tensor]:
        """Without a sample, the smallest tensors that fit the inputs."""
        dtype = _dtype(self.key.type)
        if sample is None or (self.key.is_list and not sample.value):
            return [torch.zeros([size or 0 for size in shape], dtype=of) for _, of, shape in self.inputs()]
        if not self.key.is_list:
            return [torch.as_tensor(sample.example, dtype=dtype).detach().clone()]
        items = [torch.as_tensor(item.example, dtype=dtype).detach() for item in sample.value]
        if None not in self._shape:
            return [torch.stack(items)]
        return [torch.cat([x.flatten() for x in items]), torch.tensor([[x.numel(), *x.shape] for x in items])]


def _engines(trace: Trace, sample: Sample) -> Any:
    if not sample.is_stored:
        return sample.value
    entry = trace.stored.entries.get(id(sample.value))
    return entry.variable if entry else Variable(trace.g.constant(sample.value))
