"""Which definitions use which, as the source says. It only orders the tests, so it may err."""

from __future__ import annotations

import ast
import collections
from collections.abc import Iterable

from .mutants import Module, Mutant, defined_names


class Callers:
    """Definitions go by their full names, such as `atenforge.ops.nn.pool.average.divisors`."""

    def __init__(self, modules: Iterable[Module]) -> None:
        self._users: dict[str, set[str]] = collections.defaultdict(set)
        for module in modules:
            imports = (node for node in module.tree.body if isinstance(node, ast.ImportFrom))
            imported = {a.asname or a.name: f"{node.module}.{a.name}" for node in imports for a in node.names}
            for definition in module.tree.body:
                users = [f"{module.name}.{name}" for name in defined_names(definition)]
                for node in ast.walk(definition):
                    if isinstance(node, ast.Name):
                        self._users[imported.get(node.id, f"{module.name}.{node.id}")].update(users)
                    elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                        self._users[f"{imported.get(node.value.id)}.{node.attr}"].update(users)

    def distances(self, mutant: Mutant) -> dict[str, int]:
        """How many calls away from the mutant each definition is that leads to it."""
        found = {f"{mutant.module.name}.{name}": 0 for name in defined_names(mutant.definition)}
        queue = list(found)
        for name in queue:
            for user in sorted(self._users[name] - found.keys()):
                found[user] = found[name] + 1
                queue.append(user)
        return found
