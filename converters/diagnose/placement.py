"""Which nodes of a file its target's device would hand to the CPU, or to another device.

Two kinds of node cost nothing there, and are left out: arithmetic on sizes, which runtimes keep on the CPU on purpose,
and what is computed from constants alone, which they fold as they load the file.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.provenance import node_leaves_device
from atenforge.ops.core.targets import Target
from atenforge.ops.core.tensor import Node

# Their first input is not their data.
_KNOWN_BY_RESULT = ("ConstantOfShape", "If", "Loop", "Where")
_MOST_MODULES = 3


@dataclasses.dataclass(frozen=True)
class OffDevice:
    """One `node`, such as "IsNaN", on `dtype`. It comes from a call of `op`, in `module` at the line `source`."""

    node: str
    dtype: str
    op: str
    module: str
    source: str


def off_device(nodes: Iterable[Node], target: Target) -> Iterator[OffDevice]:
    for node in nodes:
        if node_leaves_device(target, node):
            inputs = [x for x in node.inputs if x is not None and node.op not in _KNOWN_BY_RESULT]
            yield OffDevice(node.op, dtype_name((inputs or node.outputs)[0].dtype), *node.origin)


def summary(nodes: Sequence[OffDevice], device: str) -> str:
    """By line of the model, and by call within it."""
    if not nodes:
        return f"Every node that computes would run on {device}."
    by_line: dict[str, dict[str, list[OffDevice]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for node in nodes:
        by_line[node.source][node.op].append(node)
    lines = [f"{len(nodes)} {'node' if len(nodes) == 1 else 'nodes'} would not run on {device}:"]
    for source, calls in by_line.items():
        lines.append(f"  at {source}" if source else "  at no line of the model")
        for op, group in calls.items():
            counts = collections.Counter(f"{node.node} ({node.dtype})" for node in group)
            kinds = ", ".join(f"{count} x " * (count > 1) + kind for kind, count in counts.items())
            lines.append(f"    {op}: {kinds}" if op else f"    {kinds}")
            if paths := [path for path in dict.fromkeys(node.module for node in group) if path]:
                more = len(paths) - _MOST_MODULES
                lines.append(f"      in {', '.join(paths[:_MOST_MODULES])}" + f" and {more} more" * (more > 0))
    return "\n".join(lines)
