"""What a family's `cases.py` is written with."""

from atenforge.conformance.comparison import Results
from atenforge.conformance.gates import onnxruntime_version, platform, torch_version
from atenforge.conformance.metadata import ALL_DTYPES, OpCase
from atenforge.conformance.samples import Make, Sample, sample

__all__ = [
    "ALL_DTYPES",
    "Make",
    "OpCase",
    "Results",
    "Sample",
    "onnxruntime_version",
    "platform",
    "sample",
    "torch_version",
]
