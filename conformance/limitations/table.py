"""The limitations of each device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from atenforge.conformance.limitations import openvino, reference, webgpu
from atenforge.conformance.limitations.rules import Failure, Limitation

LIMITATIONS: Mapping[str, Sequence[Limitation]] = {
    "openvino": openvino.LIMITATIONS,
    "reference": reference.LIMITATIONS,
    "webgpu": webgpu.LIMITATIONS,
}


def limitation_behind(device: str, failure: Failure) -> Limitation | None:
    """The first that explains the failure."""
    rules = LIMITATIONS.get(device, ())
    return next((rule for rule in rules if rule.stage == failure.stage and rule.explains(failure)), None)
