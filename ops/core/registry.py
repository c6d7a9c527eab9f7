"""Which function lowers which operator overload."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.promotion import Promotion, promoted

Function = TypeVar("Function", bound=Callable[..., Any])

_OPS = Path(__file__).parents[1]
_NOT_LOWERINGS = ("cases", "samples", "_test", "__init__")


@dataclasses.dataclass(frozen=True)
class Lowering:
    # None: the call is traced through torch's decomposition of it.
    function: Callable[..., Any] | None
    module: str


_LOWERINGS: dict[str, Lowering] = {}


def overload_name(op: Any) -> str:
    """`aten::add.Tensor`, from an overload or from that same text."""
    if isinstance(op, str):
        return op.removesuffix(".default")
    if not hasattr(op, "_schema"):
        raise TypeError(f"{op} is not one overload: name one, such as {op}.default")
    return str(op.name())


def lowers(*ops: Any, promotion: Promotion | None = None, replace: bool = False) -> Callable[[Function], Function]:
    """Registers `function(g, *arguments)` for these overloads. Name one by text if a supported torch may lack it.

    Arguments come in the schema's order with defaults filled in, and keyword-only ones by name. Those about memory
    (device, layout, memory_format and the like) are left out. In-place, `out=` and `_copy` twins need no lowering.
    """

    def register(body: Function) -> Function:
        function = cast(Function, promoted(body, promotion)) if promotion else body
        _register(ops, Lowering(function, body.__module__), replace=replace)
        return function

    return register


def decomposed(module: str, *ops: Any) -> None:
    """Converts these rare overloads through `torch._decomp`. `module` is the caller's `__name__`."""
    _register(ops, Lowering(None, module))


def _register(ops: tuple[Any, ...], lowering: Lowering, *, replace: bool = False) -> None:
    for name in map(overload_name, ops):
        if name in _LOWERINGS and not replace:
            raise ValueError(f"{name} is lowered twice: in {_LOWERINGS[name].module} and in {lowering.module}")
        _LOWERINGS[name] = lowering


@contextlib.contextmanager
def overriding(functions: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """Inside, these lower the overloads that name them."""
    before = {name: lowerings()[name] for name in functions if name in lowerings()}
    _LOWERINGS.update({name: Lowering(function, __name__) for name, function in functions.items()})
    try:
        yield
    finally:
        for name in functions:
            del _LOWERINGS[name]
        _LOWERINGS.update(before)


def family_modules(folder: Path = _OPS) -> list[str]:
    """The modules below `folder`, by their full names."""
    paths = sorted(folder.rglob("*.py"))
    return [".".join(("atenforge", "ops", *path.relative_to(_OPS).with_suffix("").parts)) for path in paths]


@functools.cache
def lowerings() -> Mapping[str, Lowering]:
    """Every lowering. The families are found on disk, so a Bazel test has exactly those that it depends on."""
    for module in family_modules():
        if not module.endswith(_NOT_LOWERINGS):
            importlib.import_module(module)
    return _LOWERINGS


def lowering_of(op: Any) -> Callable[..., Any]:
    """The function that lowers an overload, for another lowering to call."""
    lowering = lowerings().get(overload_name(op))
    if lowering is None or lowering.function is None:
        raise UnsupportedError(f"it needs {overload_name(op)}, which has no lowering")
    return lowering.function
