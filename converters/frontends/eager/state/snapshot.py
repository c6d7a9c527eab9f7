"""Everything that a model can reach before it is called, so that what a call changes can be seen and undone.

The walk goes through attributes, containers and closures, and into the classes and globals that the model's own code
names. torch's code and the standard library's are left out.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import os
import random
import sys
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from atenforge.converters.engine.torch_internals import TORCH_FOLDER
from atenforge.converters.frontends.eager.frames import is_ours
from atenforge.converters.frontends.eager.internals import MODULE_REGISTRIES
from atenforge.converters.frontends.eager.rewriting.sources import is_standard, nested_code
from atenforge.converters.frontends.eager.state import holders
from atenforge.converters.frontends.eager.state.holders import Holder, holder_of, is_inert

# How many calls deep the walk follows functions by their global names.
_DEEPEST_CALL = 3
_TORCHS_STATEFUL = (torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)


@dataclasses.dataclass(frozen=True)
class Change:
    holder: Holder
    key: Any
    value: Any

    @property
    def name(self) -> str:
        return self.holder.name(self.key)

    @property
    def slot(self) -> tuple[int, Any]:
        return id(self.holder), self.key


class Snapshot:
    def __init__(self, model: Any, arguments: Any) -> None:
        self.paths: dict[int, str] = {}  # The names of its tensors and modules, by their ids.
        self._seen: dict[int, Any] = {}
        self._holders: list[Holder] = []
        self._generators: dict[torch.Generator, torch.Tensor] = {}
        self._namespaces: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self._pending: collections.deque[tuple[Any, str, int]] = collections.deque()
        self._classes: set[type] = set()
        self._shared: set[int] = set()  # What the walk has reached in more than one way.
        self._watches_gradients = False
        self._walk(model, "")
        self._walk(random.random.__self__, "Python's random generator")  # type: ignore[attr-defined]
        self._walk(np.random.random.__self__, "NumPy's random generator")  # type: ignore[attr-defined]
        for namespace, names in self._namespaces.values():
            self._holders.append(
                Holder(namespace, holders.named_globals(frozenset(names)), namespace.get("__name__", ""))
            )
        self._model_holders = len(self._holders)
        # What a call does to its arguments is undone too, but is no state of the model's.
        self._own = set(self._seen)
        self._walk(arguments, "")

    def has(self, value: Any) -> bool:
        """Whether it is one of the model's own objects."""
        return id(value) in self._own

    def is_shared(self, value: Any) -> bool:
        return id(value) in self._shared

    def only_owner(self, value: Any) -> tuple[Holder, Any] | None:
        """The holder and the key under which the model has it, if it has it in no other way."""
        holders = () if self.is_shared(value) else self._holders
        return next(((holder, key) for holder in holders for key, x in holder.before.items() if x is value), None)

    def key_name(self, key: Any) -> str:
        """An optimizer's keys are parameters."""
        return self.paths.get(id(key), "tensor") if isinstance(key, torch.Tensor) else str(key)

    def watch_gradients(self) -> None:
        """From now on `grad` and `requires_grad` of the model's tensors count too. Few models touch them."""
        if not self._watches_gradients:
            self._watches_gradients = True
            tensors = (x for key, x in self._seen.items() if key in self._own and issubclass(type(x), torch.Tensor))
            added = [Holder(x, holders.GRADIENT, self.paths[id(x)]) for x in tensors if x.is_leaf]
            self._holders[:0] = added
            self._model_holders += len(added)
            for holder in added:
                if (gradient := holder.before["grad"]) is not None:
                    self._seen[id(gradient)], self.paths[id(gradient)] = gradient, f"{holder.path}.grad"
                    self._own.add(id(gradient))

    def trainable(self) -> list[torch.Tensor]:
        return [x.container for x in self._holders if x.kind is holders.GRADIENT and x.container.requires_grad]

    def gradients(self) -> list[torch.Tensor]:
        """Those that the model's tensors had at first. A backward pass adds to them in place."""
        found = (holder.before["grad"] for holder in self._holders if holder.kind is holders.GRADIENT)
        return [x for x in found if x is not None]

    def has_generator(self, generator: torch.Generator) -> bool:
        # The one that an op is given may be another Python object for the same generator.
        seeds = {x.initial_seed() for x in (torch.default_generator, *self._generators)}
        return generator.initial_seed() in seeds

    def modules(self) -> list[torch.nn.Module]:
        return [x for x in self._seen.values() if issubclass(type(x), torch.nn.Module)]

    def functions(self) -> list[types.FunctionType]:
        found = (x for x in self._seen.values() if type(x) is types.FunctionType)
        return [x for x in found if _is_models_code(x.__code__.co_filename) and not is_ours(x.__code__.co_filename)]

    def holders_of(self, containers: set[int]) -> list[Holder]:
        return [holder for holder in self._holders if id(holder.container) in containers] if containers else []

    def changes(self) -> list[Change]:
        own = self._holders[: self._model_holders]
        return [Change(holder, key, value) for holder in own for key, value in holder.changes().items()]

    def restore(self, *, only_arguments: bool = False) -> None:
        for holder in self._holders[self._model_holders if only_arguments else 0 :]:
            if holder.changes():
                holder.write(holder.before)
        for generator, state in self._generators.items():
            generator.set_state(state)

    def _walk(self, root: Any, path: str) -> None:
        if isinstance(root, torch.nn.Module):
            self.paths |= {id(x): name for name, x in reversed([*root.named_parameters(), *root.named_buffers()])}
        self._pending.append((root, path, 0))
        while self._pending:
            value, path, depth = self._pending.popleft()
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value, path, depth)
            else:
                self._shared.add(id(value))

    def _add(self, members: Iterable[tuple[Any, Any]], path: str, depth: int) -> None:
        self._pending += [
            (x, f"{path}.{key if type(key) is str else self.key_name(key)}".strip("."), depth)
            for key, x in members
            if not is_inert(x)
        ]

    def _hold(self, holder: Holder, depth: int) -> None:
        self._holders.append(holder)
        if holder.before:
            self._add(holder.before.items(), holder.path, depth)

    def _visit(self, value: Any, path: str, depth: int) -> None:
        kind = type(value)
        if issubclass(kind, torch.Tensor):
            self.paths.setdefault(id(value), path)
            if kind not in (torch.Tensor, torch.nn.Parameter):  # A wrapper's own tensors are named after it.
                self._add([(name, x) for name, x in vars(value).items() if isinstance(x, torch.Tensor)], path, depth)
        elif kind is torch.Generator:
            self._generators[value] = value.get_state()
        elif kind is types.FunctionType:
            self._visit_function(value, depth)
        elif kind in (types.MethodType, types.BuiltinMethodType):
            self._add([("", value.__self__), ("", getattr(value, "__func__", None))], path, depth)
        elif kind is functools.partial:
            self._add([("", x) for x in (value.func, *value.args, *value.keywords.values())], path, depth)
        elif issubclass(kind, type):
            self._visit_class(value)
        else:
            self._visit_object(value, path, depth)

    def _visit_object(self, value: Any, path: str, depth: int) -> None:
        kind: type = type(value)
        if issubclass(kind, tuple):
            self._add(enumerate(value), path, depth)
        elif holder := holder_of(value, path):
            self._hold(holder, depth)
        if not _has_attributes_of_interest(kind) or type(attributes := getattr(value, "__dict__", None)) is not dict:
            return
        self._seen[id(attributes)] = attributes
        self._pending.append((kind, "", 0))
        if issubclass(kind, torch.nn.Module):
            self.paths.setdefault(id(value), path)
            for registry in map(attributes.get, MODULE_REGISTRIES):
                if isinstance(registry, dict):
                    self._seen[id(registry)] = registry
                    self._hold(Holder(registry, holders.ATTRIBUTES, path), depth)
        self._hold(Holder(attributes, holders.ATTRIBUTES, path), depth)

    def _visit_class(self, owner: type) -> None:
        """With the methods that a call can reach by their names."""
        classes = [x for x in owner.__mro__ if _is_models_code(_file_of(x))]
        for x in classes:
            if x not in self._classes:
                self._classes.add(x)
                self._hold(Holder(x, holders.CLASS, x.__name__), 0)
        names, tried = {"forward", "__call__"}, set[str]()
        if not issubclass(owner, torch.nn.Module) and not _is_installed(_file_of(owner)):
            names.update(name for x in classes for name in vars(x))
        while names:
            tried |= names
            methods = [_function_of(vars(x)[name]) for x in classes for name in names if name in vars(x)]
            self._add([("", method) for method in methods], "", 0)
            names = {name for method in methods if method for name in _names(method.__code__)} - tried

    def _visit_function(self, function: types.FunctionType, depth: int) -> None:
        code = function.__code__
        self._add(zip(code.co_freevars, function.__closure__ or (), strict=True), "", depth)
        if not _is_models_code(code.co_filename):
            return
        self._add(
            enumerate([*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]), code.co_name, depth
        )
        self._hold(Holder(vars(function), holders.ATTRIBUTES, code.co_name), depth)
        names = _names(code)
        self._use_globals(function.__globals__, names, depth)
        if not _is_installed(code.co_filename):
            for module in (x for x in map(function.__globals__.get, names) if isinstance(x, types.ModuleType)):
                filename = vars(module).get("__file__") or ""
                if _is_models_code(filename) and not _is_installed(filename):
                    self._use_globals(vars(module), names, depth)

    def _use_globals(self, namespace: dict[str, Any], names: set[str], depth: int) -> None:
        _, used = self._namespaces.setdefault(id(namespace), (namespace, set()))
        for name in names - used:
            value = namespace.get(name)
            is_code = isinstance(value, type | types.FunctionType)
            is_users = is_code and not _is_installed(namespace.get("__file__") or "")
            if (depth < _DEEPEST_CALL and is_users) or not (is_code or is_inert(value)):
                self._pending.append((value, name, depth + 1))
        used |= names


def is_plain_object(value: Any) -> bool:
    """Whether its attributes are all that it holds."""
    kind: type = type(value)
    has_attributes = _has_attributes_of_interest(kind) and (hasattr(value, "__dict__") or hasattr(kind, "__slots__"))
    return has_attributes and not (issubclass(kind, _TORCHS_STATEFUL) or holders.is_opaque(value))


def _names(code: types.CodeType) -> set[str]:
    return {name for inner in nested_code(code) for name in inner.co_names}


def _function_of(member: Any) -> types.FunctionType | None:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    while type(function) is types.FunctionType and type(vars(function).get("__wrapped__")) is types.FunctionType:
        function = vars(function)["__wrapped__"]
    return function if type(function) is types.FunctionType else None


def _file_of(owner: type) -> str:
    module = sys.modules.get(owner.__module__)
    return "<unknown>" if module is None or owner.__module__ == "__main__" else vars(module).get("__file__") or ""


@functools.cache
def _is_models_code(filename: str) -> bool:
    return bool(filename) and not filename.startswith(TORCH_FOLDER) and not is_standard(filename)


def _is_installed(filename: str) -> bool:
    """A library's functions are not followed into each other, which would take longer than the export."""
    return filename.startswith(_package_folders(tuple(sys.path)))


@functools.lru_cache(maxsize=1)
def _package_folders(search_path: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(os.path.join(folder, "") for folder in search_path if any(Path(folder).glob("*.dist-info")))


@functools.lru_cache(maxsize=1024)
def _has_attributes_of_interest(kind: type) -> bool:
    filename = _file_of(kind)
    is_torchs_helper = filename.startswith(TORCH_FOLDER) and not issubclass(kind, _TORCHS_STATEFUL)
    return (
        kind is types.SimpleNamespace
        or kind.__module__ == "argparse"
        or bool(filename and not is_standard(filename) and not is_torchs_helper)
    )
