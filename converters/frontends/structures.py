"""Finds the tensors in any Python object: by pytree's rules first, then through fields and attributes, in order."""

from __future__ import annotations

import copy
import dataclasses
import enum
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from atenforge.converters.engine.torch_internals import pytree

Path = tuple[str, ...]

# What these hold is no part of a call's data.
_OPAQUE = (torch.Tensor, torch.nn.Module, type, types.ModuleType, types.FunctionType, types.MethodType, enum.Enum)


class Leaf(NamedTuple):
    path: Path
    value: Any
    in_object: bool  # Whether pytree alone would not have found it.


def leaves(value: Any) -> list[Any]:
    return [leaf.value for leaf in named_leaves(value)]


def named_leaves(value: Any) -> list[Leaf]:
    found: list[Leaf] = []
    _rebuild(value, (), _Walk(lambda leaf: found.append(leaf) or leaf.value, copies=False))  # type: ignore[func-returns-value]
    return found


def map_leaves(function: Callable[[Leaf], Any], value: Any) -> Any:
    """A copy with other leaves. The objects that hold no tensor are shared with the original."""
    return _rebuild(value, (), _Walk(function, copies=True))


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf.value) if isinstance(leaf.value, torch.Tensor) else leaf.value, value)


def attributes(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and those in slots."""
    found = dict(getattr(value, "__dict__", ()))
    for owner in type(value).__mro__:
        if "__slots__" in vars(owner):
            slots = (name for name, member in vars(owner).items() if isinstance(member, types.MemberDescriptorType))
            found |= {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return found


def with_attributes(value: Any, replacements: dict[str, Any]) -> Any:
    changed = copy.copy(value)
    for name, member in replacements.items():
        object.__setattr__(changed, name, member)  # It may be frozen.
    return changed


@dataclasses.dataclass(frozen=True)
class _Walk:
    visit: Callable[[Leaf], Any]
    copies: bool
    objects: tuple[int, ...] = ()  # Those that the walk is inside of.
    # Outside pytrees and dataclasses, a number is a setting and not data.
    takes_numbers: bool = True


def _rebuild(value: Any, path: Path, walk: _Walk) -> Any:
    if type(value) is tuple or type(value) is list:  # As pytree would, only sooner.
        return type(value)([_rebuild(member, (*path, str(i)), walk) for i, member in enumerate(value)])
    if isinstance(value, torch.Tensor) and type(value) not in pytree.SUPPORTED_NODES:
        return _rebuild_leaf(value, path, walk)
    found, structure = pytree.tree_flatten_with_path(value)
    members = [_rebuild_leaf(leaf, (*path, *map(_key_name, keys)), walk) for keys, leaf in found]
    return pytree.tree_unflatten(members, structure) if walk.copies else value


def _rebuild_leaf(value: Any, path: Path, walk: _Walk) -> Any:
    if id(value) in walk.objects:
        return value
    if not isinstance(value, torch.Tensor) and any(_tensors_in(value, set(walk.objects))):
        inner = dataclasses.replace(
            walk, objects=(*walk.objects, id(value)), takes_numbers=dataclasses.is_dataclass(value)
        )
        members = {name: _rebuild(member, (*path, str(name)), inner) for name, member in members_of(value).items()}
        return with_members(value, members) if walk.copies else value
    is_data = isinstance(value, torch.Tensor) or (walk.takes_numbers and isinstance(value, int | float | complex))
    return walk.visit(Leaf(path, value, bool(walk.objects))) if is_data or not walk.objects else value


def members_of(value: Any) -> dict[Any, Any]:
    """What a container or an object holds, by key, position or name."""
    if isinstance(value, (*_OPAQUE, int, float, complex, str)):
        return {}
    if isinstance(value, dict):
        return dict(dict.items(value))  # A subclass may compute its items when they are asked for.
    return dict(enumerate(value)) if isinstance(value, list | tuple) else attributes(value)


def with_members(value: Any, members: dict[Any, Any]) -> Any:
    """A copy that holds these in place of its own."""
    if isinstance(value, tuple):
        kind: Any = type(value)
        return kind._make(members.values()) if hasattr(kind, "_make") else kind(members.values())
    if not isinstance(value, list | dict):
        return with_attributes(value, members)
    changed = copy.copy(value)
    for key, member in members.items():
        changed[key] = member
    return changed


def _tensors_in(value: Any, seen: set[int]) -> Iterator[bool]:
    if isinstance(value, torch.Tensor):
        yield True
    elif id(value) not in seen:
        seen.add(id(value))
        for member in members_of(value).values():
            yield from _tensors_in(member, seen)


def _key_name(key: Any) -> str:
    return str(key).strip("[].'")
