"""What a failed export raises, and how one warns."""

from __future__ import annotations

import collections
import dataclasses
import inspect
import warnings
from collections.abc import Sequence


class ExportError(Exception):
    """The model can't be exported as asked. The message names the cause."""


class CaptureError(ExportError):
    """The model raises on its example inputs."""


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
        places: dict[tuple[str, str], dict[str, list[str]]] = collections.defaultdict(dict)
        for problem in problems:
            places[problem.op, problem.reason].setdefault(problem.source, []).append(problem.module)
        lines = [f"{len(problems)} {'call' if len(problems) == 1 else 'calls'} can't be converted to ONNX:"]
        for (op, reason), sources in places.items():
            count = sum(map(len, sources.values()))
            lines.append(f"  {op}: {reason}" + f" ({count} calls)" * (count > 1))
            for source, modules in sources.items():
                lines += [f"    at {source}"] if source else []
                if paths := [path for path in dict.fromkeys(modules) if path]:
                    lines.append(f"      in {', '.join(paths[:3])}" + f" and {len(paths) - 3} more" * (len(paths) > 3))
        super().__init__("\n".join(lines))


class StatefulModelError(ExportError):
    """The model's results depend on tensors or attributes that it also updates."""

    def __init__(
        self,
        names: Sequence[str],
        lines: Sequence[str] = (),
        *,
        only_in_training: bool = False,
        is_module: bool = False,
        uncarried: str = "",
    ) -> None:
        """`uncarried` is the reason why `state=True` has not helped."""
        advice = "export it with state=True" if is_module else "export the Python module itself with state=True"
        advice = (
            f"call model.eval(), or {advice}" if only_in_training else f"{advice}, or pass the state in and return it"
        )
        listed = ", ".join(names)
        if uncarried:
            message = f"{listed} can't be carried from call to call: {uncarried}"
        else:
            message = (
                f"the model's results depend on {listed}, which it also updates, and ONNX keeps no state "
                f"between runs: {advice}"
            )
        super().__init__(message + "".join(f"\n  at {line}" for line in lines))


class CheckFailedError(ExportError):
    """An exported model was run on inputs that it does not hold for."""


class VerificationError(ExportError):
    """The exported model and PyTorch disagree."""


def first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)


def warn(message: str) -> None:
    """At the user's call, however deep in the package this is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and _is_ours(frame.f_globals.get("__name__", "")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def _is_ours(module: str) -> bool:
    return module.startswith("atenforge.") and not module.endswith("_test")
