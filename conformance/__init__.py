"""What a family's `cases.py`, or a test of your own lowering, is written with."""

from __future__ import annotations

from typing import TYPE_CHECKING

from atenforge._lazy import lazy_names

if TYPE_CHECKING:
    from atenforge.conformance.comparison import Results as Results
    from atenforge.conformance.gates import onnxruntime_version as onnxruntime_version
    from atenforge.conformance.gates import platform as platform
    from atenforge.conformance.gates import reference_device as reference_device
    from atenforge.conformance.gates import torch_version as torch_version
    from atenforge.conformance.metadata import ALL_DTYPES as ALL_DTYPES
    from atenforge.conformance.metadata import OpCase as OpCase
    from atenforge.conformance.samples import Make as Make
    from atenforge.conformance.samples import Sample as Sample
    from atenforge.conformance.samples import sample as sample
    from atenforge.conformance.session import assert_conforms as assert_conforms

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "comparison": ["Results"],
        "gates": ["onnxruntime_version", "platform", "reference_device", "torch_version"],
        "metadata": ["ALL_DTYPES", "OpCase"],
        "samples": ["Make", "Sample", "sample"],
        "session": ["assert_conforms"],
    },
)
