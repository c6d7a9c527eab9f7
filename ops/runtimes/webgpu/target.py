"""The target for ONNX Runtime's WebGPU provider."""

from __future__ import annotations

import dataclasses

from atenforge.ops.core.targets import Target
from atenforge.ops.runtimes.onnxruntime.host_checks import guard_on_host
from atenforge.ops.runtimes.webgpu.placement import runs_on_webgpu
from atenforge.ops.runtimes.webgpu.repairs.bodies import repair_bodies
from atenforge.ops.runtimes.webgpu.tables import REPAIRS


def webgpu_target(host: Target) -> Target:
    """`host` is ONNX Runtime's, whose CPU provider takes what the device lacks."""
    return dataclasses.replace(
        host,
        on_device=runs_on_webgpu,
        has_float64=False,
        has_loops=False,
        avoided=frozenset({"Attention", "Gemm.float16", "MatMul.float16", "Resize.antialias"}),
        guard=guard_on_host,
        rewrites=[REPAIRS, *host.rewrites],
        passes=(*host.passes, repair_bodies),
    )
