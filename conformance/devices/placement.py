"""Which provider ONNX Runtime gave each node, and whether that node computes.

The runtime keeps shapes on the CPU, so arithmetic on sizes is no fallback. Any other node is one, and so is a node that
the runtime's optimizer has made or renamed, of which nothing is known.
"""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnxruntime

# An older runtime tells only in the profile of a run.
_TELLS_ASSIGNMENTS = hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info")
_READS_SIZES = ("Shape", "Size")
_COPIES = ("MemcpyFromHost", "MemcpyToHost")
# These make a tensor's worth of values, even from sizes alone.
_FILLS = ("ConstantOfShape", "Expand", "Range", "Tile", "RandomNormal", "RandomUniform", "Dropout", "If", "Loop")
_MOST_SIZES = 16


class Placed(NamedTuple):
    name: str
    op: str
    provider: str


def record(options: Any) -> None:
    """Makes a session that has these options tell its placement."""
    if _TELLS_ASSIGNMENTS:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    else:
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(tempfile.gettempdir(), f"atenforge-{os.getpid()}")


def computed_elsewhere(session: Any, model: bytes, provider: str) -> set[str]:
    """The op types of the computing nodes that `provider` did not get. Ask once, after a run."""
    others = [node for node in placed_nodes(session) if node.provider != provider]
    others = [node for node in others if node.op not in (*_READS_SIZES, *_COPIES)]
    on_sizes = nodes_on_sizes(onnx.load_from_string(model).graph) if others else set()
    return {node.op for node in others if node.name not in on_sizes}


def placed_nodes(session: Any) -> Iterator[Placed]:
    if _TELLS_ASSIGNMENTS:
        for part in session.get_provider_graph_assignment_info():
            yield from (Placed(node.name, node.op_type, part.ep_name) for node in part.get_nodes())
        return
    profile = Path(session.end_profiling())
    events = json.loads(profile.read_text(encoding="utf-8"))
    profile.unlink()
    for event in events:
        if "provider" in (args := event.get("args", {})):
            yield Placed(event["name"].removesuffix("_kernel_time"), args["op_name"], args["provider"])


def nodes_on_sizes(graph: onnx.GraphProto, sizes: frozenset[str] = frozenset()) -> set[str]:
    """The names of the nodes that read nothing but sizes and small constants. `sizes` are an outer graph's."""
    values = {*sizes, *(x.name for x in graph.initializer if _is_small(x))}
    names = set()
    for node in graph.node:
        if node.op_type in _READS_SIZES or (node.op_type not in _FILLS and values.issuperset(filter(None, node.input))):
            values.update(node.output)
            names.add(node.name)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                names |= nodes_on_sizes(attribute.g, frozenset(values))
    return names


def _is_small(constant: onnx.TensorProto) -> bool:
    return len(constant.dims) <= 1 and sum(constant.dims) <= _MOST_SIZES
