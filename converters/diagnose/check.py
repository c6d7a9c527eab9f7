"""The dry run behind `atenforge.check`, and its report."""

from __future__ import annotations

import collections
import dataclasses
import json
from collections.abc import Sequence

from atenforge.converters.diagnose.placement import OffDevice, off_device, summary
from atenforge.converters.errors import Problem, UnsupportedModelError
from atenforge.converters.request import Request

_FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class CheckReport:
    """Each of `problems` has an `op`, a `reason`, a `module` path and a `source` line.

    For a runtime that hands what its `device` lacks to another, `off_device` has those nodes, which leave `ok` true.
    Each has its ONNX op as `node`, a `dtype`, and the `op`, `module` and `source` of its call. `caveat` says if the
    target is known only from a table, and has never been run.
    """

    target: str
    problems: Sequence[Problem]
    device: str = ""
    off_device: Sequence[OffDevice] = ()
    caveat: str = ""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        verdict = f"The model converts for {self.target}." if self.ok else str(UnsupportedModelError(self.problems))
        placement = summary(self.off_device, self.device) if self.ok and self.device else ""
        return "\n".join(filter(None, [verdict, placement, self.caveat]))

    def to_json(self) -> str:
        counts = collections.Counter(self.problems)
        rows = [
            {"op": p.op, "reason": p.reason, "module": p.module, "source": p.source, "count": count}
            for p, count in counts.items()
        ]
        document = {"format": "atenforge.check", "version": _FORMAT_VERSION, "target": self.target, "ok": self.ok}
        nodes = [dataclasses.asdict(n) | {"count": count} for n, count in collections.Counter(self.off_device).items()]
        placement = {"device": self.device, "off_device": nodes, "caveat": self.caveat}
        return json.dumps(document | {"problems": rows} | placement, indent=2)


def dry_run(request: Request) -> CheckReport:
    target = request.target
    device = target.device if target.on_device else ""
    try:
        conversion = request.convert()
    except UnsupportedModelError as error:
        return CheckReport(str(target), error.problems, device, caveat=target.caveat)
    target = conversion.g.target  # The model may have raised the opset.
    nodes = tuple(off_device(conversion.nodes(), target)) if target.on_device else ()
    return CheckReport(str(target), (), device, nodes, target.caveat)
