"""What a family's `cases.py`, a test of your own lowering, or a device of your own is written with."""

from __future__ import annotations

from typing import TYPE_CHECKING

from atenforge._lazy import lazy_names

if TYPE_CHECKING:
    from atenforge.conformance.devices.interface import Device as Device
    from atenforge.conformance.harness.driver import assert_conforms as assert_conforms
    from atenforge.conformance.spec.comparison import Results as Results
    from atenforge.conformance.spec.gates import onnxruntime_version as onnxruntime_version
    from atenforge.conformance.spec.gates import platform as platform
    from atenforge.conformance.spec.gates import reference_device as reference_device
    from atenforge.conformance.spec.gates import torch_version as torch_version
    from atenforge.conformance.spec.metadata import ALL_DTYPES as ALL_DTYPES
    from atenforge.conformance.spec.metadata import OpCase as OpCase
    from atenforge.conformance.spec.reach import no_lowering as no_lowering
    from atenforge.conformance.spec.samples import Make as Make
    from atenforge.conformance.spec.samples import Sample as Sample
    from atenforge.conformance.spec.samples import sample as sample

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "devices.interface": ["Device"],
        "spec.comparison": ["Results"],
        "spec.gates": ["onnxruntime_version", "platform", "reference_device", "torch_version"],
        "spec.metadata": ["ALL_DTYPES", "OpCase"],
        "spec.reach": ["no_lowering"],
        "spec.samples": ["Make", "Sample", "sample"],
        "harness.driver": ["assert_conforms"],
    },
)
