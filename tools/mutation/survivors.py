"""The list of mutants that no test catches, and the score that follows from it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path

import tomllib

GOAL = 0.95


@dataclasses.dataclass(frozen=True)
class Survivors:
    # Reasons, by the mutant's id.
    equivalent: Mapping[str, str]
    uncaught: Mapping[str, str]
    # No call reaches these on the default pin. The tests catch them on the newest.
    newer_torch: Mapping[str, str]

    @classmethod
    def read(cls, path: Path) -> Survivors:
        return cls(**tomllib.loads(path.read_text()))

    @property
    def ids(self) -> set[str]:
        return {*self.equivalent, *self.uncaught, *self.newer_torch}

    def score(self, killers: Mapping[str, str | None]) -> tuple[int, int]:
        """How many were caught, of how many that change behaviour. A survivor does, unless the list says not."""
        excused = {*self.equivalent, *self.newer_torch}
        counted = [killer for name, killer in killers.items() if killer or name not in excused]
        return sum(killer is not None for killer in counted), len(counted)

    def problems(self, killers: Mapping[str, str | None], existing: Collection[str]) -> list[str]:
        return [
            *(f"{name} is listed, but there is no such mutant" for name in sorted(self.ids.difference(existing))),
            *(
                f"{name} is listed, but {killer} catches it"
                for name in sorted(self.ids.difference(self.newer_torch))
                if (killer := killers.get(name))
            ),
            *(f"{name} survives, and is not listed" for name in killers if not killers[name] and name not in self.ids),
        ]
