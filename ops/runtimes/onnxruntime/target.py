"""The target for one version of ONNX Runtime, from a snapshot of its kernel table."""

from __future__ import annotations

import dataclasses
import functools
import importlib.metadata
import json
from pathlib import Path
from typing import Any

import torch

from atenforge.ops.core.dtypes import BY_ONNX_NAME
from atenforge.ops.core.targets import OPSETS, Signature, Target, specified_signature
from atenforge.ops.runtimes.onnxruntime.contrib.attention import fuse_attention
from atenforge.ops.runtimes.onnxruntime.contrib.norms import fuse_skip_norms
from atenforge.ops.runtimes.onnxruntime.contrib.quantized import fuse_quantized_products
from atenforge.ops.runtimes.onnxruntime.contrib.rotary import fuse_rotations
from atenforge.ops.runtimes.onnxruntime.tables import CPU_TUNING, REPAIRS
from atenforge.ops.runtimes.onnxruntime.tuning.checks import check_before_widening, group_tied_sizes
from atenforge.ops.runtimes.onnxruntime.tuning.fewer_rows import pad_rows_last, pick_rows_first
from atenforge.ops.runtimes.onnxruntime.tuning.late_factors import scale_joined_heads
from atenforge.ops.runtimes.onnxruntime.tuning.residual_sums import keep_sums_out_of_norms
from atenforge.ops.runtimes.onnxruntime.tuning.rotary import write_rotations_as_one_node

NAME = "onnxruntime"
# Those in tuning/, and the last in ops/nn/conv/convolution.py.
TUNING = frozenset(
    {
        "cheap-checks",
        "fewer-rows",
        "late-factors",
        "short-rows",
        "ranked-numbers",
        "residual-sums",
        "rotary",
        "shared-heads",
        "conv1d-as-image",
    }
)
# In each, a later pass builds on what an earlier one has replaced.
_CONTRIB_PASSES = (fuse_rotations, fuse_attention, fuse_skip_norms, fuse_quantized_products)
_TUNING_PASSES = (
    write_rotations_as_one_node,
    scale_joined_heads,
    pick_rows_first,
    pad_rows_last,
    keep_sums_out_of_norms,
    group_tied_sizes,
    check_before_widening,
)

_LOADED_SINCE = {22: (1, 21), 23: (1, 23), 24: (1, 24), 25: (1, 24), 26: (1, 25), 27: (1, 32), 28: (1, 32)}
_KERNELS = Path(__file__).with_name("kernels")
_BUILDS = ("", "-gpu", "-openvino", "-directml", "-qnn", "-rocm", "-migraphx", "-cann", "-webgpu")
# Where a provider has no kernel for these, the runtime replaces them by their function bodies.
RUNS_AS = {"HardSwish": "HardSigmoid", "Mish": "Softplus"}


def onnxruntime_target(opset: int, release: str | None, device: str, *, contrib_ops: bool = False) -> Target:
    """Another device's provider hands a node that it lacks to the CPU, so what the CPU's table has loads on any."""
    release = release or installed_onnxruntime()
    version = tuple(map(int, release.split(".")[:2])) if release else _snapshots()[-1]
    if version < _snapshots()[0]:
        raise ValueError(f"onnxruntime {release} is too old: the oldest known is {_dotted(_snapshots()[0])}")
    opsets = [known for known in OPSETS if version >= _LOADED_SINCE.get(known, (0, 0))]
    if opset not in opsets:
        raise ValueError(f"onnxruntime {release} can't load opset {opset}: choose {opsets[0]} to {opsets[-1]}")
    target = Target(opset, NAME, version, device, opsets, functools.partial(_signature, version), rewrites=[REPAIRS])
    target = dataclasses.replace(target, contrib_ops=contrib_ops)
    if version < (1, 29):  # It takes minutes to load deeper ones.
        target = dataclasses.replace(target, max_nesting=12)
    if device == "cpu":
        passes = (*_CONTRIB_PASSES, *_TUNING_PASSES) if contrib_ops else _TUNING_PASSES
        target = dataclasses.replace(target, rewrites=[REPAIRS, CPU_TUNING], passes=passes, tuning=TUNING)
    return target


def is_onnxruntime(target: Target) -> bool:
    return target.runtime == NAME


@functools.cache
def installed_onnxruntime() -> str | None:
    """Its version, found without importing it. Each provider's build is a distribution of its own."""
    builds = (build for suffix in _BUILDS for build in importlib.metadata.distributions(name=f"onnxruntime{suffix}"))
    return next((build.version for build in builds), None)


@functools.cache
def _signature(version: tuple[int, ...], op: str, opset: int) -> Signature:
    specified = specified_signature(op, opset)
    rows = _kernel_table(version).get(RUNS_AS.get(op, op), [])
    kernels = [types for first, last, types in rows if first <= specified.since_opset <= last or op in RUNS_AS]
    dtypes = dict(specified.dtypes)
    for parameter in dtypes:
        if not kernels or any(parameter in kernel for kernel in kernels):
            runnable = {BY_ONNX_NAME[name] for kernel in kernels for name in kernel.get(parameter, "").split()}
            # The runtime casts round its float32 kernel, and the file stays float16 for devices that have one.
            if torch.float32 in runnable:
                runnable.add(torch.float16)
            dtypes[parameter] &= runnable
    return dataclasses.replace(specified, dtypes=dtypes)


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


@functools.cache
def _snapshots() -> list[tuple[int, ...]]:
    return sorted(tuple(map(int, path.stem.split("-")[1].split("."))) for path in _KERNELS.glob("onnxruntime-*.json"))


@functools.cache
def _kernel_table(version: tuple[int, ...]) -> dict[str, Any]:
    """The newest that is no newer than `version`."""
    snapshot = max(known for known in _snapshots() if known <= version)
    table: dict[str, Any] = json.loads((_KERNELS / f"onnxruntime-{_dotted(snapshot)}.json").read_text())["kernels"]
    return table
