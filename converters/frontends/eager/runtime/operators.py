"""`and`, `or`, `not`, comparisons and subscripts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from atenforge.converters.frontends.eager.overrides import construction
from atenforge.converters.frontends.eager.runtime.branches import Side, either, select, truth
from atenforge.converters.frontends.eager.trace import current
from atenforge.converters.frontends.eager.values.lists import is_open_list
from atenforge.converters.frontends.eager.values.scalars import TracedBool, TracedInt, TracedScalar, compute
from atenforge.converters.frontends.eager.values.sequences import Indexed, position, slice_indices
from atenforge.converters.frontends.eager.values.tensors import Traced

_SEQUENCES = (list, tuple, torch.nn.ModuleList, torch.nn.Sequential, torch.nn.ParameterList)


def and_(first: Any, second: Side) -> Any:
    return either(truth(first), second, lambda: False if isinstance(first, TracedBool) else first)


def or_(first: Any, second: Side) -> Any:
    return either(truth(first), lambda: True if isinstance(first, TracedBool) else first, second)


def not_(value: Any) -> Any:
    return compute(operator.not_, truth(value))


def compare(left: Any, relation: str, right: Any, *further: Any) -> Any:
    """`further` continues a chain: a relation, a function that gives its right side, and so on."""
    result = _RELATIONS[relation](left, right)
    return and_(result, lambda: compare(right, further[0], further[1](), *further[2:])) if further else result


def is_traced(value: Any) -> bool:
    return isinstance(value, TracedScalar | Traced)


def _are_traced_sequences(a: Any, b: Any) -> bool:
    """Python would compare them item by item, and ask each result whether it is true."""
    if not any(isinstance(a, kind) and isinstance(b, kind) for kind in (tuple, list)):
        return False
    return not (is_open_list(a) or is_open_list(b)) and any(map(is_traced, (*a, *b)))


def _equal(a: Any, b: Any) -> Any:
    if not _are_traced_sequences(a, b):
        return a == b
    if len(a) != len(b):
        return False
    return functools.reduce(operator.and_, (x is y or truth(_equal(x, y)) for x, y in zip(a, b, strict=True)))


def _unequal(a: Any, b: Any) -> Any:
    return not_(_equal(a, b)) if _are_traced_sequences(a, b) else a != b


def _contained(element: Any, container: Any) -> Any:
    if current() is None:
        return element in container
    if isinstance(container, torch.Tensor):
        return truth((container == element).any())
    if is_open_list(container):
        return truth((construction.tensor(container.trace, container, torch.float64) == element).any())
    if isinstance(container, range) and isinstance(element, TracedInt) and container:
        low, high = sorted((container[0], container[-1]))
        return (element >= low) & (element <= high) & ((element - low) % container.step == 0)
    # An empty dict that is asked for a size is a cache, which is better left to its own code.
    is_hashed = isinstance(container, set | frozenset | dict) and len(container) > 0
    is_searched = isinstance(container, tuple | list | range) or (is_hashed and isinstance(element, TracedScalar))
    if is_searched and (is_traced(element) or (not isinstance(container, range) and any(map(is_traced, container)))):
        return functools.reduce(operator.or_, (x is element or truth(_equal(element, x)) for x in container), False)
    return element in container


def _identical(a: Any, b: Any) -> Any:
    are_bools = isinstance(a, bool) and isinstance(b, bool)
    return a == b if are_bools else a is b


_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": _equal,
    "NotEq": _unequal,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "In": _contained,
    "NotIn": lambda element, container: not_(_contained(element, container)),
    "Is": _identical,
    "IsNot": lambda a, b: not_(_identical(a, b)),
}


def item(container: Any, key: Any) -> Any:
    """`container[key]`, where the key may be traced."""
    if not is_traced(key) or (trace := current()) is None or is_open_list(container):
        return container[key]
    if isinstance(container, Mapping) and isinstance(key, TracedInt) and set(map(type, container)) == {int}:
        keys = list(container)
        if not trace.sites.expect(_contained(key, keys)):
            raise KeyError(key.example)
        return _among([*container.values()], sum(i * (key == x) for i, x in enumerate(keys)))
    if not isinstance(container, _SEQUENCES):
        return container[key]
    index = trace.number(key)
    return _among([*container], compute(int, index)) if isinstance(index, TracedScalar) else container[index]


def first(container: Any, count: Any) -> Any:
    """`container[:count]`."""
    if not isinstance(container, torch.nn.ModuleList) or not is_traced(count) or (trace := current()) is None:
        return container[:count]
    modules = list(container)
    length = slice_indices(slice(trace.number(count)), len(modules)).length
    return Indexed(length, lambda index: item(modules, index), limit=len(modules))


def get(table: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if not isinstance(key, TracedInt) or set(map(type, table)) != {int}:
        return table.get(key, default)
    return either(truth(_contained(key, table)), lambda: item(table, key), lambda: default)


def _among(options: list[Any], index: Any) -> Any:
    if not isinstance(index, TracedScalar):
        return options[index]
    if all(index.trace.host.is_option(option) for option in options):
        return index.trace.host.choice(position(index, len(options)), options)
    kinds = {option.__class__ for option in options}
    if kinds in ({int}, {float}):
        table = torch.tensor(options, dtype=torch.int64 if kinds == {int} else torch.float64)
        return table[position(index, len(options))].item()
    return select(index, options, lambda option: option)
