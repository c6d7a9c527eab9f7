"""The target for ONNX Runtime's Core ML provider."""

from __future__ import annotations

import dataclasses

from atenforge.ops.core.targets import Target
from atenforge.ops.runtimes.coreml.builders import TABLE_PATH, is_built
from atenforge.ops.runtimes.coreml.repairs import REPAIRS
from atenforge.ops.runtimes.device_tables import read_table
from atenforge.ops.runtimes.onnxruntime.host_checks import guard_on_host


def coreml_target(host: Target) -> Target:
    """`host` is ONNX Runtime's, whose CPU provider takes what the device lacks."""
    return dataclasses.replace(
        host,
        on_device=is_built,
        has_float64=False,
        has_loops=False,
        avoided=frozenset({"Attention", "Col2Im", "Resize.antialias", "RMSNormalization"}),
        guard=guard_on_host,  # It takes no Reshape to a computed shape, so the CPU does.
        rewrites=[REPAIRS, *host.rewrites],
        caveat=read_table(TABLE_PATH).caveat("Core ML"),
    )
