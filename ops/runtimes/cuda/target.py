"""The target for ONNX Runtime's CUDA provider."""

from __future__ import annotations

import dataclasses
import functools

from atenforge.ops.core.targets import Target
from atenforge.ops.runtimes.cuda.bfloat16 import BFLOAT16_REPAIRS, PRODUCTS_TUNING, with_bfloat16
from atenforge.ops.runtimes.cuda.kernels import runs_on_cuda, table_for
from atenforge.ops.runtimes.cuda.pooling import POOLING
from atenforge.ops.runtimes.onnxruntime.host_checks import guard_on_host


def cuda_target(host: Target) -> Target:
    """`host` is ONNX Runtime's, whose CPU provider takes what the device lacks. Only bfloat16 nodes need CUDA."""
    table = table_for(host.version)
    return dataclasses.replace(
        host,
        kernels=functools.cache(functools.partial(with_bfloat16, table, host.kernels)),
        on_device=functools.partial(runs_on_cuda, table, host.opset),
        guard=guard_on_host,  # Its Gather gives 0 for an index out of bounds.
        rewrites=[BFLOAT16_REPAIRS, POOLING, *host.rewrites],
        tuning=host.tuning | {PRODUCTS_TUNING},
        caveat=table.caveat("CUDA"),
    )
