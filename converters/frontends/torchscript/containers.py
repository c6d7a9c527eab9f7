"""Lists, tuples, dicts and the strings made of them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.memory import own_places
from atenforge.converters.engine.control.runs import Pieces, Run
from atenforge.converters.engine.control.values import Raised, describe
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.torchscript import limits
from atenforge.converters.frontends.torchscript.evaluator import Evaluator
from atenforge.converters.frontends.torchscript.handlers import handles
from atenforge.converters.frontends.torchscript.ir import Node
from atenforge.converters.frontends.torchscript.values import Message, Outputs
from atenforge.ops import Dim, Sym, UnsupportedError

_KEYS = ("bool", "complex", "float", "int", "str")


def _each(patterns: str) -> str:
    """A dict op has an overload for each type of key."""
    return " ".join(pattern.format(key) for pattern in patterns.split() for key in _KEYS)


def _fixed(items: list[Any]) -> list[Any]:
    if runs.has_run(items):
        raise UnsupportedError("it needs a list of a fixed length, and only the run can tell this one's")
    return items


def _key(key: Any) -> Any:
    if not isinstance(key, int | float | complex | str):
        raise UnsupportedError(f"a dict's keys must be known numbers or strings, and this {describe(key)} is not")
    return key


def _pure(names: str, function: Callable[..., Any], *, writes: bool = False) -> None:
    @handles(names)
    def handler(ev: Evaluator, node: Node, *inputs: Any) -> Any:
        try:
            result = function(*inputs)
        except LookupError as error:
            raise Raised(f"{type(error).__name__}: {error}", node.origin.source) from None
        if writes:
            ev.memory.written(inputs[0])
        return result


def _writing(names: str, function: Callable[..., Any]) -> None:
    _pure(names, function, writes=True)


def _pop(items: list[Any], index: int) -> Any:
    if isinstance(index, int) and index == -1 and items and not isinstance(items[-1], Run):
        return items.pop()
    return _fixed(items).pop(index)


def _repeated(items: list[Any], times: int) -> list[Any]:
    limits.require_size(len(items) * operator.index(times))
    return items * times


_pure("prim::ListConstruct", lambda *items: list(items))
_pure("prim::TupleConstruct", lambda *items: items)
_pure("prim::TupleUnpack", Outputs)
_pure("aten::len.t aten::len.any", runs.length)
_pure("aten::list.t aten::copy.t", list)
_pure("aten::add.t", lambda a, b: a + b)
_pure("aten::mul.left_t", _repeated)
_pure("aten::mul.right_", lambda times, items: _repeated(items, times))
_pure("aten::slice.t", lambda items, start, end, step: _fixed(items)[start:end:step])
_writing("aten::append.t", lambda items, x: items.append(x) or items)
_writing("aten::add_.t aten::extend.t", lambda items, more: items.extend(more) or items)
_writing("aten::mul_.t", lambda items, times: items.__setitem__(slice(None), _repeated(items, times)) or items)
_writing("aten::insert.t", lambda items, index, x: _fixed(items).insert(index, x))
_writing("aten::pop.t", _pop)
_writing("aten::Delete.t", lambda items, index: _fixed(items).pop(index))
_writing("aten::_set_item.t", lambda items, index, x: _fixed(items).__setitem__(index, x) or items)
_writing("aten::reverse.t", lambda items: _fixed(items).reverse())
_writing("aten::sort.float aten::sort.int aten::sort.str", lambda items, reverse: _fixed(items).sort(reverse=reverse))
_writing("aten::clear.*", lambda container: container.clear())

_pure("prim::DictConstruct", lambda *flat: dict(zip(map(_key, flat[::2]), flat[1::2], strict=True)))
_pure("aten::dict.*", lambda source=(): {_key(key): x for key, x in dict(source).items()})
_pure(_each("aten::len.Dict_{}"), len)
_pure(_each("aten::keys.{}"), list)
_pure(_each("aten::values.{}"), lambda table: list(table.values()))
_pure(_each("aten::items.{}"), lambda table: list(table.items()))
_pure(_each("aten::copy.Dict_{}"), dict)
_pure(_each("aten::__contains__.{}"), lambda table, key: _key(key) in table)
_pure(_each("aten::__getitem__.Dict_{}"), lambda table, key: table[_key(key)])
_pure(_each("aten::get.{} aten::get.default_{}"), lambda table, key, *default: table.get(_key(key), *default))
_writing(_each("aten::_set_item.{}"), lambda table, key, x: table.__setitem__(_key(key), x))
_writing(_each("aten::setdefault.{}"), lambda table, key, x: table.setdefault(_key(key), x))
_writing(_each("aten::update.{}"), lambda table, more: table.update(more))
_writing(
    _each("aten::pop.Dict_{} aten::pop.Dict_default_{} aten::Delete.Dict_{}"),
    lambda table, key, *default: table.pop(_key(key), *default),
)


@handles("prim::TupleSlice")
def tuple_slice(ev: Evaluator, node: Node, items: tuple[Any, ...]) -> tuple[Any, ...]:
    return items[node.attributes["beg"] : node.attributes["end"]]


@handles("aten::__getitem__.t aten::select.t prim::TupleIndex")
def item(ev: Evaluator, node: Node, items: list[Any], index: Dim) -> Any:
    if isinstance(index, int):
        passed = items[: index + 1] if index >= 0 else items[index:]
        if not runs.has_run(passed):
            if not -len(items) <= index < len(items):
                raise Raised("IndexError: list index out of range", node.origin.source)
            return items[index]
    if len(items) == 1 and isinstance(items[0], Pieces):
        return items[0].item(index)
    ev.memory.require_fresh(items)
    result = runs.pack(ev.g, items).item(index)
    if isinstance(result, Variable):
        ev.memory.entangle(result, {key: place for x in items for key, place in own_places(x).items()})
    return result


@handles("prim::ListUnpack")
def unpack(ev: Evaluator, node: Node, items: list[Any]) -> Outputs:
    count, length = len(node.outputs), runs.length(items)
    if not isinstance(length, Sym) and length != count:
        raise Raised(f"ValueError: a list of {length} items is unpacked into {count}", node.origin.source)
    ev.checks.require(length == count, f"a list is unpacked into {count} items, but has another number of them")
    return Outputs(item(ev, node, items, index) for index in range(count))


@handles("aten::format.*")
def format_(ev: Evaluator, node: Node, pattern: str | Message, *values: Any) -> str | Message:
    text, *rest = _shown(pattern).split("{}", len(values))
    text += "".join(_shown(value) + following for value, following in zip(values, rest, strict=False))
    # Floats, bools and lists are written otherwise than in Python.
    return text if all(type(value) in (int, str) for value in (pattern, *values)) else Message(text)


@handles("aten::str")
def to_string(ev: Evaluator, node: Node, value: Any) -> str | Message:
    return format_(ev, node, "{}", value)


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, Message):
        return value.text
    return str(value) if value is None or isinstance(value, int | float | str) else "?"
