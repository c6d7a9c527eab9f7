"""The results file: one JSON line a sample."""

from __future__ import annotations

import json
import math
from typing import Any

from atenforge.conformance.metadata import Setting
from atenforge.conformance.runner import Outcome
from atenforge.conformance.subjects import Subject
from atenforge.ops.core.dtypes import dtype_name

FORMAT = "atenforge.results"
VERSION = 1


def result_line(family: str, subject: Subject, setting: Setting, number: int, outcome: Outcome, opset: int) -> str:
    error = outcome.largest_error
    row: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "family": family,
        "op": subject.name,
        "overloads": list(outcome.overloads),
        "dtype": dtype_name(setting.dtype),
        "mode": setting.mode,
        "sample": number,
        "device": setting.device,
        "torch": setting.environment.torch,
        "onnxruntime": setting.environment.onnxruntime,
        "opset": opset,
        "outcome": outcome.status,
        "stage": outcome.stage,
        "error": error if error is None or math.isfinite(error) else "inf",
        "message": outcome.message,
    }
    return json.dumps(row) + "\n"
