"""Stands for what an earlier call left in the model and no tensor can hold. It proves that nothing reads that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from atenforge.converters.frontends.eager.trace import current

_READS = """add array bool call contains delitem enter eq float getitem hash index int iter len mul ne radd repr
    reversed rmul setitem str"""


class Unreadable:
    """`on_read` is called for any use by the model, and must end the run."""

    __slots__ = ("_kind", "_on_read")

    def __init__(self, kind: type, on_read: Callable[[], NoReturn]) -> None:
        self._kind, self._on_read = kind, on_read

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind if current() else type(self)

    def __getattr__(self, name: str) -> NoReturn:
        if current():
            self._on_read()
        raise AttributeError(name)


class AppendOnlyLog(Unreadable):
    """A list that is only added to."""

    __slots__ = ()

    def append(self, item: Any) -> None:
        """Nothing will ask for it."""

    def extend(self, items: Any) -> None:
        list(items)  # A generator may have effects.

    def __iadd__(self, items: Any) -> AppendOnlyLog:
        self.extend(items)
        return self


def is_about_a_log(message: str) -> bool:
    """A function in C that wants a list rejects a log without touching it, and names its class."""
    return AppendOnlyLog.__name__ in message


def kind_of(value: Any) -> type:
    return value._kind if issubclass(type(value), Unreadable) else type(value)


def _reading(name: str) -> Callable[..., Any]:
    def method(self: Unreadable, *args: Any, **kwargs: Any) -> Any:
        if current():
            self._on_read()
        return getattr(object, name)(self, *args, **kwargs)

    return method


for _name in _READS.split():
    setattr(Unreadable, f"__{_name}__", _reading(f"__{_name}__"))
