"""Writes the installed ONNX Runtime's table of one provider's kernels to the folder where its target reads it.

For `cuda`, install onnxruntime-gpu. It lists its kernels only if its providers start, which takes CUDA's and TensorRT's
libraries and a GPU, or stand-ins for those libraries whose functions all report success.
"""

from __future__ import annotations

import argparse
import collections
import json
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from atenforge.ops.core.dtypes import BY_ONNX_NAME

FORMAT_VERSION = 1
# Each device's provider, and its folder in ops/runtimes/.
DEVICES = {"cpu": ("CPUExecutionProvider", "onnxruntime"), "cuda": ("CUDAExecutionProvider", "cuda")}


def kernel_table(provider: str) -> dict[str, list[tuple[int, int, dict[str, str]]]]:
    """For each op, rows of (first schema version, last schema version, dtypes by type parameter)."""
    merged: dict[tuple[str, int, int], dict[str, set[str]]] = collections.defaultdict(dict)
    for kernel in get_all_opkernel_def():
        if kernel.provider == provider and kernel.domain in ("", "ai.onnx"):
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", choices=DEVICES, default="cpu")
    device = parser.parse_args().device
    provider, folder = DEVICES[device]
    if provider not in onnxruntime.get_available_providers() or not (table := kernel_table(provider)):
        parser.error(f"this onnxruntime lists no kernels of {provider}")
    header: dict[str, object] = {"version": FORMAT_VERSION}
    if device == "cuda":
        header |= {"source": f"the kernel registry of onnxruntime-gpu {onnxruntime.__version__}", "run": False}
    version = ".".join(onnxruntime.__version__.split(".")[:2])
    rows = ",\n".join(f"{json.dumps(op)}: {json.dumps(kernels)}" for op, kernels in table.items())
    root = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    path = root / "ops/runtimes" / folder / "kernels" / f"onnxruntime-{version}.json"
    path.write_text(f'{json.dumps(header).removesuffix("}")}, "kernels": {{\n{rows}\n}}}}\n')
    print(path)


if __name__ == "__main__":
    main()
