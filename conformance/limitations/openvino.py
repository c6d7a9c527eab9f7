"""Why samples fail on OpenVINO."""

from __future__ import annotations

import torch

from atenforge.conformance.limitations.rules import Limitation, Witness
from atenforge.conformance.spec.samples import sample

LIMITATIONS = [
    Limitation(
        reason="refused: OpenVINO would compute float64 in float32",
        stage="convert",
        explains=lambda failure: failure.says("OpenVINO.* has no float64"),
        witness=Witness(torch.exp, sample(torch.ones(2, dtype=torch.float64))),
    ),
]
