"""Writes the installed ONNX Runtime's CPU kernel table to the folder where the legalizer reads it."""

from __future__ import annotations

import collections
import json
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from atenforge.ops.core.dtypes import BY_ONNX_NAME

FORMAT_VERSION = 1
FOLDER = "ops/runtimes/onnxruntime/kernels"


def kernel_table() -> dict[str, list[tuple[int, int, dict[str, str]]]]:
    """For each op, rows of (first schema version, last schema version, dtypes by type parameter)."""
    merged: dict[tuple[str, int, int], dict[str, set[str]]] = collections.defaultdict(dict)
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and kernel.domain in ("", "ai.onnx"):
            first, last = kernel.version_range
            # An open-ended kernel serves the schema version that it was written for, and no later one.
            row = merged[kernel.op_name, first, first if last > 1000 else last]
            for parameter, types in kernel.type_constraints.items():
                row.setdefault(parameter, set()).update(name for name in BY_ONNX_NAME if f"tensor({name})" in types)
    table = collections.defaultdict(list)
    for (op, first, last), row in sorted(merged.items()):
        table[op].append((first, last, {parameter: " ".join(sorted(row[parameter])) for parameter in sorted(row)}))
    return table


def main() -> None:
    version = ".".join(onnxruntime.__version__.split(".")[:2])
    rows = ",\n".join(f"{json.dumps(op)}: {json.dumps(kernels)}" for op, kernels in kernel_table().items())
    path = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."), FOLDER, f"onnxruntime-{version}.json")
    path.write_text(f'{{"version": {FORMAT_VERSION}, "kernels": {{\n{rows}\n}}}}\n')
    print(path)


if __name__ == "__main__":
    main()
