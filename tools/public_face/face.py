"""Lists the public names, signatures, commands and flags. Run it at a release, to write `released.txt` anew."""

from __future__ import annotations

import argparse
import ast
import dataclasses
import importlib
import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from atenforge.cli.main import build_parser

_MODULES = ("atenforge", "atenforge.ops", "atenforge.conformance")


def current_face() -> list[str]:
    """A line for each: `atenforge.name`, `atenforge.name(parameters)` or `atenforge command --flag [choice]`."""
    lines: list[str] = []
    for module in map(importlib.import_module, _MODULES):
        for name in module.__all__:
            lines += _described(f"{module.__name__}.{name}", getattr(module, name))
    return sorted({*lines, *_command_lines("atenforge", build_parser())})


def _described(name: str, value: Any) -> Iterator[str]:
    if not (inspect.isclass(value) and value.__module__.startswith("atenforge")):
        yield name + _parameters(value)
        return
    yield name + _parameters(value.__init__)
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    ours = [base for base in value.__mro__ if base.__module__.startswith("atenforge")]
    # A slot is only where an instance keeps its data.
    members = {member for base in ours for member, held in vars(base).items() if not inspect.ismemberdescriptor(held)}
    for member in members.union(fields):
        if not member.startswith("_") or member == "__call__":
            yield f"{name}.{member}{_parameters(getattr(value, member, None))}"


def _parameters(function: Any) -> str:
    """Without annotations, and with `...` for a default that has no literal."""
    if not inspect.isfunction(function):
        return ""
    plain = [
        parameter.replace(annotation=parameter.empty, default=_literal(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(plain)).replace("=Ellipsis", "=...")


def _literal(default: Any) -> Any:
    try:
        ast.literal_eval(repr(default))
    except (ValueError, SyntaxError):
        return default if default is inspect.Parameter.empty else ...
    return default


def _command_lines(command: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    yield command
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from _command_lines(f"{command} {name}", subparser)
        else:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"{command} {flag}"
                yield from (f"{command} {flag} {choice}" for choice in action.choices or ())


def breaks(released: Iterable[str], current: Iterable[str]) -> Iterator[str]:
    """What a user of the released face can no longer write. An addition breaks nothing."""
    now = {line.partition("(")[0]: line for line in current}
    for line in released:
        name = line.partition("(")[0]
        if name not in now:
            yield f"{name} is gone"
        elif "(" in line and not ("(" in now[name] and _takes_the_same_calls(_parsed(line), _parsed(now[name]))):
            yield f"{line} has become {now[name]}"


@dataclasses.dataclass(frozen=True)
class _Signature:
    by_position: list[str]
    by_name: set[str]
    defaults: dict[str, str]
    variadic: set[str]

    @property
    def required(self) -> set[str]:
        return {*self.by_position, *self.by_name} - self.defaults.keys()


def _parsed(line: str) -> _Signature:
    (definition,) = ast.parse(f"def f{line[line.index('(') :]}: ...").body
    assert isinstance(definition, ast.FunctionDef)
    given = definition.args
    by_position = [argument.arg for argument in given.posonlyargs + given.args]
    keywords = [argument.arg for argument in given.kwonlyargs]
    defaults = [*zip(by_position[::-1], given.defaults[::-1], strict=False)]
    defaults += [(name, value) for name, value in zip(keywords, given.kw_defaults, strict=True) if value]
    return _Signature(
        by_position,
        {*by_position[len(given.posonlyargs) :], *keywords},
        {name: ast.unparse(value) for name, value in defaults},
        {stars for stars, argument in (("*", given.vararg), ("**", given.kwarg)) if argument},
    )


def _takes_the_same_calls(old: _Signature, new: _Signature) -> bool:
    # Before `*args`, a new parameter would take the first of those.
    leading = new.by_position if "*" in old.variadic else new.by_position[: len(old.by_position)]
    return (
        leading == old.by_position
        and old.by_name <= new.by_name
        and old.variadic <= new.variadic
        and old.defaults.items() <= new.defaults.items()
        and new.required <= old.required
    )


if __name__ == "__main__":
    print(*current_face(), sep="\n")
