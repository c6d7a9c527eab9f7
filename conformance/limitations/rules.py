"""What a device's limitations are written with.

A rule reads a failure: the file's nodes, the values that went in and came out, and the runtime's message. It never
reads the op's name or the sample's number, so it holds for any seed, subset and processor. A sample that fails as a
rule describes is an xfail, and one that passes is a pass. What makes a rule strict is its *witness*: a call that must
fail by it, so that the rule has to go once the runtime is mended.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import onnx
import torch

from atenforge.conformance.spec.entries import Mode, Stage
from atenforge.conformance.spec.samples import Sample
from atenforge.ops.core.dtypes import TORCH_TYPES


@dataclasses.dataclass(frozen=True)
class Failure:
    """A sample that has failed, with as much as it got to."""

    stage: Stage
    message: str
    mode: Mode
    model: bytes = b""
    inputs: Sequence[torch.Tensor] = ()
    expected: Sequence[torch.Tensor] = ()
    actual: Sequence[torch.Tensor] = ()

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.message, re.DOTALL) is not None

    @property
    def has_empty_input(self) -> bool:
        return any(x.numel() == 0 for x in self.inputs)

    def nodes(self, *ops: str, dtypes: Collection[torch.dtype] | None = None) -> list[onnx.NodeProto]:
        """The file's, of these op types if any are given, and with an input or a result in one of `dtypes`."""
        nodes = [node for graph in self._graphs for node in graph.node if not ops or node.op_type in ops]
        if dtypes is None:
            return nodes
        return [node for node in nodes if any(self.dtype(name) in dtypes for name in (*node.input, *node.output))]

    def dtype(self, value: str) -> torch.dtype | None:
        return self._dtypes.get(value)

    @functools.cached_property
    def _graphs(self) -> list[onnx.GraphProto]:
        return list(_with_subgraphs(onnx.load_from_string(self.model).graph))

    @functools.cached_property
    def _dtypes(self) -> dict[str, torch.dtype | None]:
        types = {x.name: x.data_type for graph in self._graphs for x in graph.initializer}
        for graph in self._graphs:
            types |= {x.name: x.type.tensor_type.elem_type for x in (*graph.input, *graph.value_info, *graph.output)}
        return {name: TORCH_TYPES.get(element_type) for name, element_type in types.items()}


@dataclasses.dataclass(frozen=True)
class Witness:
    function: Callable[..., Any]
    sample: Sample
    mode: Mode = "static"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limitation:
    reason: str
    stage: Stage
    explains: Callable[[Failure], object]
    witness: Witness


def _with_subgraphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            yield from _with_subgraphs(attribute.g)
