"""Why samples fail on ONNX's reference evaluator."""

from __future__ import annotations

from atenforge.conformance.limitations.rules import Limitation

LIMITATIONS: list[Limitation] = []
