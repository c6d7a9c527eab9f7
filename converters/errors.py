"""What a failed export raises."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence


class ExportError(Exception):
    """The model can't be exported as asked. The message names the cause."""


class CaptureError(ExportError):
    """torch.export could not trace the model."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """One call in the model that can't be converted."""

    op: str
    reason: str
    module: str = ""
    source: str = ""
    cause: Exception | None = dataclasses.field(default=None, compare=False, repr=False)


class UnsupportedModelError(ExportError):
    """Lists every call that can't be converted."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = tuple(problems)
        places: dict[tuple[str, str], collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for problem in problems:
            places[problem.op, problem.reason][problem.source or problem.module] += 1
        lines = [f"{len(problems)} {'call' if len(problems) == 1 else 'calls'} can't be converted to ONNX:"]
        for (op, reason), counts in places.items():
            lines.append(f"  {op}: {reason}")
            lines += [f"    at {place}" + (f" ({n} times)" if n > 1 else "") for place, n in counts.items() if place]
        super().__init__("\n".join(lines))


class VerificationError(ExportError):
    """The exported model and PyTorch disagree."""


def first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)
