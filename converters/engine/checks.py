"""Conditions that a file holds for, and makes its run fail without.

Each check takes the result of the one before, and the first output takes that of the last. So a runtime can drop
none of them, and reports the first that fails.
"""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from atenforge.converters.errors import ExportError
from atenforge.ops import Builder, Number, Tensor
from atenforge.ops.core.builder import CHECK_LABEL
from atenforge.ops.core.compounds import Compound

# As ONNX Runtime and OpenVINO name the node that failed.
_QUOTED = re.compile(rf"(?:Name:|with name )'{CHECK_LABEL}(.*?)_\d+' +(?:Status Message|indices contain)", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Check:
    condition: Number
    message: str


class Checks:
    def __init__(self, g: Builder) -> None:
        self._g = g
        # True, once the checks so far have passed. It is in a list so that branches and loops carry it.
        self.passed: list[Any] = [True]
        # Those that every run makes, as opposed to those in a branch or a loop.
        self.unconditional: list[Check] = []

    def require(self, condition: bool | Number, message: str) -> None:
        """Makes the run fail, quoting `message`, unless `condition` holds."""
        g = self._g
        if condition is True:
            return
        if isinstance(condition, Number) and g.graph is g.main:
            if any(check.condition.value is condition.value for check in self.unconditional):
                return
            self.unconditional.append(Check(condition, message))
        self.passed[0] = g.item(g.guard(g.tensor(self.passed[0]), condition, message))

    def attach(self, outputs: list[Tensor]) -> list[Tensor]:
        """The outputs, of which the first waits for the checks."""
        for x in outputs:
            if isinstance(x, Compound):
                raise ExportError(
                    f"the model returns a {x.kind} tensor, which ONNX lacks: return its .{x.to_ordinary}()"
                )
        if not outputs or self.passed[0] is True:
            return outputs
        # ONNX Runtime computes a node's latest input first. With the output's part of the guard built beforehand, the
        # checks run before the nodes that they protect, and the error is theirs.
        self._g.unsqueeze(outputs[0], 0)
        return [self._g.guard(outputs[0], self.passed[0], "an earlier check"), *outputs[1:]]


def failed_check(error: Exception) -> str | None:
    """The message of the check that a runtime's error is about, if it is about one."""
    match = _QUOTED.search(str(error))
    return match[1] if match else None
