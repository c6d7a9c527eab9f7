"""Why samples fail on ONNX Runtime's WebGPU provider."""

from __future__ import annotations

from atenforge.conformance.limitations.rules import Limitation

LIMITATIONS: list[Limitation] = []
