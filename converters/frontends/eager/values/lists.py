"""A list that may come to hold a `Run`: items whose number only the run can tell."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.memory import own_places
from atenforge.converters.engine.control.runs import Packed, Pieces, Run
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.eager.values.scalars import TracedInt, TracedScalar, forced
from atenforge.converters.frontends.eager.values.sequences import Indexed, position, slice_indices
from atenforge.converters.frontends.eager.values.tensors import Traced

if TYPE_CHECKING:
    from atenforge.converters.frontends.eager.trace import Trace


def _with_fixed_length(method: Callable[..., Any]) -> Callable[..., Any]:
    """For what can be done only to a list whose items are all at hand."""

    @functools.wraps(method)
    def fixing(self: TracedList, *args: Any, **kwargs: Any) -> Any:
        if self.is_open:
            list.__setitem__(self, slice(None), [*self.indexed()])
        return method(self, *args, **kwargs)

    return fixing


class TracedList(list[Any]):
    """Without a Run, and for the engine, it is a plain list."""

    trace: Trace | None = None
    is_tuple = False  # In eager, where `+=` makes a new one.

    @staticmethod
    def of(trace: Trace, items: Iterable[Any]) -> TracedList:
        made = TracedList(items)
        made.trace = trace
        return made

    @property
    def is_open(self) -> bool:
        """Whether it holds a Run, and it is the model that asks."""
        return self.trace is not None and self.trace.is_running and runs.has_run(raw_items(self))

    def length(self) -> Any:
        assert self.trace
        with self.trace.paused():
            return self.trace.size(runs.length(self))

    def packed(self) -> Packed:
        assert self.trace
        with self.trace.lowering("a list"):
            for x in self:
                self.trace.require_no_gradient(x)
            items = [self.trace.used(x) for x in self]
            self.trace.memory.require_fresh(items)
            return runs.pack(self.trace.g, items)

    def indexed(self) -> Indexed:
        """Its items as they are now."""
        trace, items = self.trace, tuple(raw_items(self))
        assert trace
        whole = items[0] if len(items) == 1 else self.packed()

        def item(index: Any) -> Any:
            with trace.lowering("an item of a list"):
                trace.memory.require_fresh(whole)
                result = whole.item(trace.inward(index))
                if isinstance(result, Variable) and not isinstance(whole, Pieces):
                    places = {key: place for x in items for key, place in own_places(trace.inward(x)).items()}
                    trace.memory.entangle(result, places)
                return trace.outward(result)

        return Indexed(self.length(), item)

    def __len__(self) -> int:
        return int(forced(self.length())) if self.is_open else super().__len__()

    def __bool__(self) -> bool:
        return bool(self.length() > 0) if self.is_open else super().__len__() > 0

    def __iter__(self) -> Iterator[Any]:
        return self.indexed().items(sys._getframe(1)) if self.is_open else super().__iter__()

    def __reversed__(self) -> Iterator[Any]:
        return iter(self.indexed().reversed()) if self.is_open else super().__reversed__()

    def __getitem__(self, index: Any) -> Any:
        if self._is_chosen_by(index):
            return self._at(index, list.__getitem__)()
        if not self.is_open:
            return self._like(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)
        assert self.trace
        if isinstance(index, slice):
            return self._sliced(index)
        index, items = self.trace.number(index), raw_items(self)
        if not isinstance(index, TracedScalar) and not runs.has_run(items[index:] if index < 0 else items[: index + 1]):
            return items[index]
        return self.indexed().item(position(index, self.length()))

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._is_chosen_by(index):
            self._at(index, list.__setitem__)(value)
        else:
            _with_fixed_length(list.__setitem__)(self, index, value)

    def _is_chosen_by(self, index: Any) -> bool:
        """Whether all its items are at hand, and only the run can tell which of them `index` means."""
        return (
            type(index) in (TracedInt, Traced) and self.trace is not None and self.trace.is_running and not self.is_open
        )

    def _at(self, index: Any, method: Callable[..., Any]) -> Any:
        """`method` at that index, as a branch for each."""
        assert self.trace
        options = [functools.partial(method, self, i) for i in range(len(self))]
        return self.trace.host.choice(self.trace.number(index), options)

    def _sliced(self, bounds: slice) -> TracedList:
        trace, whole, indices = self.trace, self.packed(), slice_indices(bounds, self.length())
        assert trace
        with trace.lowering("a slice of a list"):
            g, count, step = trace.g, trace.inward(indices.length), forced(bounds.step or 1)
            start = trace.inward(indices.item(0))
            if any(size is None for size in whole.shape):
                pieces = Pieces(Variable(whole.flat), count, lambda i: whole.item(start + i * step), whole.shape)
                return self._like([pieces.packed()])
            rows = g.take(whole.stacked(), 0, g.arange(count) * step + start)
            return self._like([Packed.of_rows(rows, of_scalars=whole.of_scalars)])

    def _like(self, items: Iterable[Any]) -> Any:
        return TracedList.of(self.trace, items) if self.trace and self.trace.is_open else list(items)

    def copy(self) -> Any:
        return self._like(raw_items(self))

    def extend(self, items: Iterable[Any]) -> None:
        super().extend(raw_items(items) if isinstance(items, list) else items)

    def insert(self, index: Any, item: Any) -> None:
        insert = list.insert if type(index) is int and index == 0 else _with_fixed_length(list.insert)
        insert(self, index, item)

    def pop(self, index: Any = -1) -> Any:
        if self.is_open and type(index) is int and index in (0, -1) and isinstance(raw_items(self)[index], Run):
            item = self[index]
            list.__setitem__(self, slice(None), raw_items(self[1:] if index == 0 else self[:-1]))
            return item
        return (list.pop if type(index) is int and index in (0, -1) else _with_fixed_length(list.pop))(self, index)

    def reverse(self) -> None:
        list.__setitem__(self, slice(None), raw_items(self[::-1]))

    def __iadd__(self, items: Iterable[Any]) -> TracedList:  # type: ignore[misc]
        grown: TracedList = self.copy() if self.is_tuple else self
        grown.extend(items)
        return grown

    def __add__(self, other: Any) -> Any:
        return self._like(raw_items(self) + raw_items(other)) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return self._like(raw_items(other) + raw_items(self)) if isinstance(other, list | tuple) else NotImplemented

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, ([*self],)

    __copy__ = copy
    __delitem__ = _with_fixed_length(list.__delitem__)
    __eq__, __ne__ = _with_fixed_length(list.__eq__), _with_fixed_length(list.__ne__)
    __mul__, __rmul__ = _with_fixed_length(list.__mul__), _with_fixed_length(list.__rmul__)
    __contains__, sort = _with_fixed_length(list.__contains__), _with_fixed_length(list.sort)
    index, count, remove = map(_with_fixed_length, (list.index, list.count, list.remove))
    __hash__ = None


def raw_items(items: Any) -> list[Any]:
    """With each Run as one item."""
    return list.copy(items) if isinstance(items, list) else list(items)


def is_open_list(value: Any) -> bool:
    return isinstance(value, TracedList) and value.is_open


def _with_keys(items: TracedList) -> tuple[list[Any], None]:
    return [(pytree.SequenceKey(index), item) for index, item in enumerate(items)], None


pytree.register_pytree_node(
    TracedList, lambda items: ([*items], None), lambda items, _: list(items), flatten_with_keys_fn=_with_keys
)
