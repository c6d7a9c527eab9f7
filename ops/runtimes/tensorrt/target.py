"""The target for TensorRT.

A file always loads in ONNX Runtime's TensorRT provider, with CUDA's and the CPU's behind it. It is written so that
TensorRT's own parser takes as much as it can, and `on_device` says which nodes it would not.
"""

from __future__ import annotations

import dataclasses

from atenforge.ops.core.targets import Target
from atenforge.ops.runtimes.cuda.target import cuda_target
from atenforge.ops.runtimes.device_tables import read_table
from atenforge.ops.runtimes.tensorrt.parser import NEWEST_OPSET, TABLE_PATH, is_parsed
from atenforge.ops.runtimes.tensorrt.repairs import REPAIRS


def tensorrt_target(host: Target) -> Target:
    opsets = [opset for opset in host.opsets if opset <= NEWEST_OPSET]
    if host.opset not in opsets:
        raise ValueError(f"TensorRT can't load opset {host.opset}: choose {opsets[0]} to {opsets[-1]}")
    cuda = cuda_target(host)
    return dataclasses.replace(
        cuda,
        opsets=opsets,
        on_device=is_parsed,
        has_float64=False,
        has_loops=False,  # It has only those whose values keep their shapes.
        avoided=frozenset({"Col2Im", "Resize.antialias"}),
        rewrites=[REPAIRS, *cuda.rewrites],
        caveat=read_table(TABLE_PATH).caveat("TensorRT"),
    )
