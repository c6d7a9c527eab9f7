"""What a file may hold: the ONNX spec at one opset, narrowed to one runtime's kernels."""

from __future__ import annotations

import dataclasses
import functools
import importlib.metadata
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx.defs
import torch

from atenforge.ops.core.dtypes import BY_ONNX_NAME
from atenforge.ops.core.errors import UnsupportedError

OPSETS = range(18, 24)
DEFAULT_OPSET = 20
_LOADED_SINCE = {22: (1, 21), 23: (1, 23)}
_KERNELS = Path(__file__).with_name("kernels")
_BUILDS = ("", "-gpu", "-openvino", "-directml", "-qnn", "-rocm", "-migraphx", "-cann", "-webgpu")
# The runtime has no kernel for these, but replaces them by their function bodies.
_RUNS_AS = {"HardSwish": "HardSigmoid", "Mish": "Softplus"}


@dataclasses.dataclass(frozen=True)
class Signature:
    """An op's type parameters, for each input and output, and the dtypes that each may take."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtypes: dict[str, frozenset[torch.dtype]]

    def input(self, position: int) -> str:
        return self.inputs[min(position, len(self.inputs) - 1)]

    def output(self, position: int) -> str:
        return self.outputs[min(position, len(self.outputs) - 1)]


@dataclasses.dataclass(frozen=True)
class Target:
    opset: int = DEFAULT_OPSET
    # ONNX Runtime's major and minor version; None for the spec alone.
    onnxruntime: tuple[int, ...] | None = None
    cuda: bool = False

    @staticmethod
    def parse(runtime: str = "onnxruntime", opset: int | None = None) -> Target:
        opset = DEFAULT_OPSET if opset is None else opset
        if not isinstance(opset, int) or opset not in OPSETS:
            raise ValueError(f"opset {opset!r} is not supported: choose {OPSETS[0]} to {OPSETS[-1]}")
        if runtime == "onnx":
            return Target(opset)
        # The CUDA provider hands a node that it lacks to the CPU, so the CPU's table decides what loads.
        match = re.fullmatch(r"onnxruntime(?P<cuda>-cuda)?(?:==(?P<version>\d+\.\d+(?:\.\d+)?))?", runtime)
        if not match:
            raise ValueError(
                f"unknown runtime {runtime!r}: use 'onnxruntime', 'onnxruntime==1.20', 'onnxruntime-cuda' or 'onnx'"
            )
        named = match["version"] or installed_onnxruntime()
        version = tuple(map(int, named.split(".")[:2])) if named else _snapshots()[-1]
        if version < _snapshots()[0]:
            raise ValueError(f"onnxruntime {named} is too old: the oldest known is {_dotted(_snapshots()[0])}")
        target = Target(opset, version, bool(match["cuda"]))
        if opset not in target.opsets:
            raise ValueError(f"onnxruntime {named} can't load opset {opset}: choose {OPSETS[0]} to {target.opsets[-1]}")
        return target

    @property
    def opsets(self) -> list[int]:
        return [opset for opset in OPSETS if not self.predates(_LOADED_SINCE.get(opset, (0, 0)))]

    def __str__(self) -> str:
        runtime = f"onnxruntime {_dotted(self.onnxruntime)}" if self.onnxruntime else "ONNX"
        return f"{runtime} at opset {self.opset}"

    def predates(self, version: tuple[int, int]) -> bool:
        """Whether it is an ONNX Runtime from before this version."""
        return self.onnxruntime is not None and self.onnxruntime < version

    def signature(self, op: str) -> Signature:
        return _signature(op, self.opset, self.onnxruntime)


@functools.cache
def installed_onnxruntime() -> str | None:
    """Its version, found without importing it. Each provider's build is a distribution of its own."""
    builds = (build for suffix in _BUILDS for build in importlib.metadata.distributions(name=f"onnxruntime{suffix}"))
    return next((build.version for build in builds), None)


@functools.cache
def _signature(op: str, opset: int, version: tuple[int, ...] | None) -> Signature:
    try:
        schema = onnx.defs.get_schema(op, opset)
    except onnx.defs.SchemaError:
        raise UnsupportedError(f"ONNX has no {op} at opset {opset}") from None
    dtypes = {c.type_param_str: _dtypes(c.allowed_type_strs) for c in schema.type_constraints}
    inputs, outputs = (tuple(formal.type_str for formal in side) for side in (schema.inputs, schema.outputs))
    dtypes |= {fixed: _dtypes([fixed]) for fixed in inputs + outputs if fixed not in dtypes}
    if version is not None:
        rows = _kernel_table(version).get(_RUNS_AS.get(op, op), [])
        kernels = [types for first, last, types in rows if first <= schema.since_version <= last or op in _RUNS_AS]
        for parameter in dtypes:
            if not kernels or any(parameter in kernel for kernel in kernels):
                runnable = {BY_ONNX_NAME[name] for kernel in kernels for name in kernel.get(parameter, "").split()}
                # The runtime casts round its float32 kernel, and the file stays float16 for devices that have one.
                if torch.float32 in runnable:
                    runnable.add(torch.float16)
                dtypes[parameter] &= runnable
    return Signature(inputs, outputs, dtypes)


def _dtypes(type_strings: Sequence[str]) -> frozenset[torch.dtype]:
    return frozenset(dtype for name, dtype in BY_ONNX_NAME.items() if f"tensor({name})" in type_strings)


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
