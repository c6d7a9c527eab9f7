"""Measures each family's `COSTS` again: `python -m atenforge.conformance.reports.timing [REGEX]`."""

from __future__ import annotations

import argparse
import functools
import os
import re
import time
from collections.abc import Callable

import torch

from atenforge.conformance.spec.costs import Cost
from atenforge.conformance.spec.families import costs_of, family_names
from atenforge.converters.api import export

_RUNS = 9


def _least_seconds(work: Callable[[], object]) -> float:
    """The best run is the one that cold caches and other processes disturbed least."""
    seconds = []
    for _ in range(_RUNS):
        start = time.thread_time()
        work()
        seconds.append(time.thread_time() - start)
    return min(seconds)


def measure(cost: Cost) -> tuple[float, float]:
    """The seconds that ONNX Runtime and PyTorch take, each on one thread."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    torch.set_num_threads(1)
    torch.manual_seed(0)
    inputs = tuple(x.contiguous() for x in cost.inputs())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = export(lambda *args: cost.call(*args), inputs).model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {declared.name: x.numpy() for declared, x in zip(session.get_inputs(), inputs, strict=True)}
    ours, eager = functools.partial(session.run, None, feeds), functools.partial(cost.call, *inputs)
    return _least_seconds(ours), _least_seconds(eager)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", metavar="REGEX", help="on the ops' names")
    only = parser.parse_args().only
    for cost in (cost for family in family_names() for cost in costs_of(family) if re.search(only, cost.op)):
        ours, eager = measure(cost)
        print(f"{cost.op} on {cost.on}: {ours * 1000:.1f} ms, {ours / eager:.0f} times PyTorch's, stated {cost.times}")


if __name__ == "__main__":
    main()
