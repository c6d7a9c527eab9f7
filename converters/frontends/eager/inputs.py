"""Makes the graph's inputs of a call's arguments: their names, and which of their axes are dynamic."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim

from atenforge.converters.engine.boundary import Naming, check_tied_dims
from atenforge.converters.engine.variables import Variable
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends import structures
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.tensors import Traced
from atenforge.converters.frontends.source import copy_with_gaps
from atenforge.converters.frontends.structures import Leaf
from atenforge.ops import Sym, UnsupportedError
from atenforge.ops.core.compounds import is_compound


@dataclasses.dataclass(frozen=True)
class Input:
    name: str
    # For each dynamic axis a `torch.export.Dim`, or its name. An int that varies has one for the axis None.
    axes: Mapping[int | None, Any]


def argument_leaves(signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Leaf]:
    """The flattened arguments, with paths that start at their parameters. Raises TypeError if they don't fit."""
    signature.bind(*args, **kwargs)
    paths: list[tuple[str, ...]] = []
    for name, parameter in signature.parameters.items():
        is_variadic = parameter.kind is parameter.VAR_POSITIONAL
        paths += [(name, str(i)) for i in range(len(args) - len(paths))] if is_variadic else [(name,)]
    arguments = [*zip(paths, args, strict=False), *(((name,), value) for name, value in kwargs.items())]
    return [leaf._replace(path=(*path, *leaf.path)) for path, x in arguments for leaf in structures.named_leaves(x)]


def default_name(leaf: Leaf) -> str:
    return "_".join(leaf.path)


def describe_inputs(
    signature: inspect.Signature, leaves: Sequence[Leaf], naming: Naming, dynamic_shapes: Any
) -> list[Input | None]:
    """One for each leaf, with None for those that are constants of the graph."""
    entries = {} if dynamic_shapes is None else dict(_entries_of_arguments(signature, leaves, dynamic_shapes))
    inputs: list[Input | None] = []
    taken: list[str] = []
    tensors = itertools.count()
    for leaf in leaves:
        entry, is_tensor = entries.get(leaf.path), isinstance(leaf.value, torch.Tensor)
        if not is_tensor and not (type(leaf.value) is int and _is_dynamic(entry)):
            inputs.append(None)
            continue
        default = re.sub(r"[^a-z0-9]", "_", default_name(leaf).lower())
        while default in taken:
            default += "_"
        taken.append(name := naming.input(len(taken), default))
        position = next(tensors) if is_tensor else -1
        if not is_tensor:
            inputs.append(Input(name, {None: entry}))
        elif dynamic_shapes is None:
            inputs.append(Input(name, dict(naming.axes[position]) if naming.axes else {}))  # type: ignore[arg-type]
        else:
            inputs.append(Input(name, _axes(name, leaf.value, entry)))
    return inputs


def _entries_of_arguments(signature: inspect.Signature, leaves: Sequence[Leaf], shapes: Any) -> Iterator[Any]:
    given = dict.fromkeys(leaf.path[0] for leaf in leaves)
    names = [name for name in signature.parameters if name in given] + [
        x for x in given if x not in signature.parameters
    ]
    if isinstance(shapes, list | tuple):
        if len(shapes) < len(names):
            raise ExportError(f"dynamic_shapes has {len(shapes)} entries, but the inputs are {', '.join(names)}")
        # An argument that is an empty container has an entry too, but no leaf.
        if len(shapes) > len(names):
            names = [*dict.fromkeys([*list(signature.parameters)[: len(shapes)], *names])]
        shapes = dict(zip(names, shapes, strict=False))
    if not isinstance(shapes, Mapping):
        raise ExportError(f"dynamic_shapes is a tuple or a dict with an entry for each input, not {shapes!r}")
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and isinstance(shapes.get(name), Mapping):
            shapes = {**shapes, **shapes[name]}
    if unknown := [name for name in shapes if name not in given and name not in signature.parameters]:
        raise ExportError(f"dynamic_shapes names {unknown[0]}, but the inputs are {', '.join(given)}")
    for name in given:
        yield from _entries([leaf for leaf in leaves if leaf.path[0] == name], 1, shapes.get(name))


def _entries(leaves: Sequence[Leaf], depth: int, entry: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Spreads an entry over leaves with one path up to `depth`. It mirrors their containers, or lists their tensors."""
    if entry is None:
        return
    if len(leaves[0].path) == depth:
        yield leaves[0].path, entry
        return
    keys = list(dict.fromkeys(leaf.path[depth] for leaf in leaves))
    tensors = [leaf for leaf in leaves if isinstance(leaf.value, torch.Tensor)]
    if isinstance(entry, Mapping) and (not entry or any(str(key) in keys for key in entry)):
        by_key = {str(key): value for key, value in entry.items()}
    elif (
        isinstance(entry, list | tuple)
        and any(leaf.in_object for leaf in tensors)
        and len(flat := _flat(entry)) == len(tensors)
    ):
        yield from zip((leaf.path for leaf in tensors), flat, strict=True)
        return
    elif isinstance(entry, list | tuple) and len(entry) == len(keys):
        by_key = dict(zip(keys, entry, strict=True))
    elif isinstance(entry, list | tuple) and all(key.isdigit() and int(key) < len(entry) for key in keys):
        by_key = {key: entry[int(key)] for key in keys}
    else:
        name = "_".join(leaves[0].path[:depth])
        raise ExportError(f"dynamic_shapes needs an entry for each of {', '.join(keys)} in {name}, but has {entry!r}")
    for key in keys:
        yield from _entries([leaf for leaf in leaves if leaf.path[depth] == key], depth + 1, by_key.get(key))


def _flat(entry: Any) -> list[Any]:
    return [x for item in entry for x in _flat(item)] if isinstance(entry, list | tuple) else [entry]


def _axes(name: str, x: torch.Tensor, entry: Any) -> dict[int | None, Any]:
    if entry is not None and not isinstance(entry, Mapping | list | tuple):
        raise ExportError(f"the entry of dynamic_shapes for {name} should be {{axis: Dim}} or None, not {entry!r}")
    axes: dict[int | None, Any] = {}
    for axis, dim in entry.items() if isinstance(entry, Mapping) else enumerate(entry or ()):
        if not isinstance(axis, int) or not -x.ndim <= axis < x.ndim:
            raise ExportError(f"dynamic_shapes names axis {axis!r} of {name}, which has {x.ndim} axes")
        if isinstance(dim, int) and dim != x.shape[axis]:
            raise ExportError(f"dynamic_shapes fixes axis {axis} of {name} at {dim}, but it is {x.shape[axis]}")
        if _is_dynamic(dim):
            axes[axis % x.ndim] = dim
    return axes


def _is_dynamic(dim: Any) -> bool:
    return dim is not None and not isinstance(dim, int) and getattr(dim, "type", None) != Dim.STATIC.type


def feed(trace: Trace, arguments: Any, inputs: Sequence[Input | None]) -> Any:
    """A copy of the arguments, with a new input of the graph in the place of each tensor."""
    remaining = iter(inputs)

    def fed(leaf: Leaf) -> Any:
        if (described := next(remaining)) is None:
            return leaf.value
        if None in described.axes:
            return trace.outward(trace.g.size_from(trace.g.input(described.name, torch.int64, [])), leaf.value)
        try:
            return _tensor(trace, described, leaf.value)
        except UnsupportedError as error:
            raise ExportError(f"{described.name} can't be exported: {error}") from None

    traced = structures.map_leaves(fed, arguments)
    for described, value in zip(filter(None, inputs), trace.g.main.inputs, strict=True):
        check_tied_dims(value, trace.checks)
        for axis, dim in described.axes.items():
            if axis is not None and isinstance(size := value.shape[axis], Sym):
                _check_range(trace, f"dim {axis} of {described.name}", size, dim)
    return traced


def _tensor(trace: Trace, described: Input, example: torch.Tensor) -> Traced:
    if is_compound(example):
        kind = "quantized tensors" if example.is_quantized else f"tensors of layout {example.layout}"
        raise UnsupportedError(f"ONNX has no {kind}: pass its parts, and put them together in the model")
    shape: list[Any] = list(example.shape)
    for axis, dim in described.axes.items():
        source = f"dim {axis} of {described.name}"
        if getattr(dim, "type", None) == Dim.AUTO.type:
            trace.sites.automatic_axes.add(source)
        if axis is not None and source not in trace.plan.fixed_axes:
            shape[axis] = (
                dim if isinstance(dim, str) else getattr(dim, "__name__", "")
            ) or f"{described.name}_dim{axis}"
    value = trace.g.input(described.name, example.dtype, shape)
    for axis, (size, n) in enumerate(zip(value.shape, example.shape, strict=True)):
        if isinstance(size, Sym):
            trace.learn(size, n)
            if (other := trace.size(size).example) != n:
                raise UnsupportedError(f"its axis {axis} is {n}, but another axis named {shape[axis]} is {other}")
    variable = Variable(value)
    actual = copy_with_gaps(example.detach().resolve_conj())
    if trace.layouts.enabled:
        variable.example = trace.layouts.of_input(value, actual)
        trace.guesses_sizes |= variable.example is not actual
    trace.attach(variable, None if example.is_meta else actual)
    if example.device.type != "cpu":
        trace.device = example.device
    traced = Traced.of(trace, variable, example.device)
    traced.requires_grad = trace.plan.takes_gradients and example.requires_grad
    return traced


def _check_range(trace: Trace, name: str, size: Sym, dim: Any) -> None:
    """A range that starts at 2 or below is torch's convention for any dynamic dim."""
    low, high, root = getattr(dim, "min", None), getattr(dim, "max", None), getattr(dim, "root", None)
    conditions = []
    if isinstance(low, int) and low > 2 and root is None:
        conditions.append((trace.size(size) >= low, f"from {low}"))
    if isinstance(high, int):
        conditions.append((trace.size(size) <= high, f"up to {high}"))
    if root is not None:  # It is a * root + b.
        offset, scale = dim.fn(0), dim.fn(1) - dim.fn(0)
        whole = trace.g.sizes.named.get(root.__name__)
        holds = (
            (trace.size(size) - offset) % scale == 0 if whole is None else trace.size(size) == dim.fn(trace.size(whole))
        )
        conditions.append((holds, f"of the form {dim.__name__}"))
    for condition, text in conditions:
        if condition is not True:
            if not getattr(condition, "example", False):
                raise ExportError(f"dynamic_shapes asks for {name} {text}, but it is {trace.size(size).example}")
            trace.checks.require(condition.value, f"The program was captured for {name} {text}")
