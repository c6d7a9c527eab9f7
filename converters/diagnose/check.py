"""The dry run behind `atenforge.check`, and its report."""

from __future__ import annotations

import collections
import dataclasses
import json
from collections.abc import Sequence

from atenforge.converters.errors import Problem, UnsupportedModelError
from atenforge.converters.request import Request

_FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class CheckReport:
    """Each of `problems` has an `op`, a `reason`, a `module` path and a `source` line."""

    target: str
    problems: Sequence[Problem]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        return f"The model converts for {self.target}." if self.ok else str(UnsupportedModelError(self.problems))

    def to_json(self) -> str:
        counts = collections.Counter(self.problems)
        rows = [
            {"op": p.op, "reason": p.reason, "module": p.module, "source": p.source, "count": count}
            for p, count in counts.items()
        ]
        document = {"format": "atenforge.check", "version": _FORMAT_VERSION, "target": self.target, "ok": self.ok}
        return json.dumps(document | {"problems": rows}, indent=2)


def dry_run(request: Request) -> CheckReport:
    try:
        request.convert()
    except UnsupportedModelError as error:
        return CheckReport(str(request.target), error.problems)
    return CheckReport(str(request.target), ())
