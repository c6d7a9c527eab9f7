"""Writes a test as `onnx.backend.test` and ONNX Runtime's `onnx_test_runner` read it."""

from __future__ import annotations

import json
import re
from pathlib import Path

from atenforge.conformance.backend_data.cases import BackendTest
from atenforge.converters.output.reproduction import write_tensor


def write_test(parent: Path, test: BackendTest) -> None:
    # The runner makes a method of the folder's name. Some file systems can't tell `T` from `t`.
    name = "test_" + re.sub(r"\W", "_", test.name, flags=re.ASCII)
    while (folder := parent / name).exists():
        name += "_"
    folder.mkdir()
    (folder / "model.onnx").write_bytes(test.model.SerializeToString())
    (folder / "data.json").write_text(json.dumps({"rtol": test.rtol, "atol": test.atol}) + "\n", encoding="utf-8")
    graph = test.model.graph
    for number, (inputs, outputs) in enumerate(test.data_sets):
        (data := folder / f"test_data_set_{number}").mkdir()
        for prefix, declared, tensors in (("input", graph.input, inputs), ("output", graph.output, outputs)):
            for position, (value, tensor) in enumerate(zip(declared, tensors, strict=True)):
                write_tensor(data / f"{prefix}_{position}.pb", tensor, value.name)
