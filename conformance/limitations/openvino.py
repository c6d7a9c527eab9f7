"""Why samples fail on OpenVINO."""

from __future__ import annotations

from atenforge.conformance.limitations.rules import Limitation

LIMITATIONS: list[Limitation] = []
