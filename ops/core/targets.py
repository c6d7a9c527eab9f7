"""What a file may hold: the ONNX spec at one opset, narrowed to one runtime's kernels, with that runtime's rewrites.

*Repairs* make a file right on the runtime, and can't be turned off. *Tuning* makes it faster there, and has names.
`ops/runtimes/` makes the targets; nothing here knows a runtime.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import onnx.defs
import torch

from atenforge.ops.core.dtypes import BY_ONNX_NAME
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.rewrites import Rewrites
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

OPSETS = range(11, min(28, onnx.defs.onnx_opset_version()) + 1)
DEFAULT_OPSET = 20
# The oldest that lowerings are written for. `backports/` serves those before it.
NATIVE_OPSET = 18

# Ops whose second input was an attribute, with its name and the opset that made it an input.
_FORMER_ATTRIBUTES = {
    **{f"Reduce{kind}": ("axes", 18) for kind in ("L1", "L2", "LogSum", "LogSumExp", "SumSquare")},
    **{f"Reduce{kind}": ("axes", 18) for kind in ("Max", "Mean", "Min", "Prod")},
    **dict.fromkeys(("ReduceSum", "Squeeze", "Unsqueeze"), ("axes", 13)),
    "Split": ("split", 13),
}


@dataclasses.dataclass(frozen=True)
class Signature:
    """An op's type parameters, for each input and output, and the dtypes that each may take."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtypes: dict[str, frozenset[torch.dtype]]
    since_opset: int  # The version of the op's schema.

    def input(self, position: int) -> str:
        return self.inputs[min(position, len(self.inputs) - 1)]

    def output(self, position: int) -> str:
        return self.outputs[min(position, len(self.outputs) - 1)]


@functools.cache
def specified_signature(op: str, opset: int) -> Signature:
    if not onnx.defs.has(op, opset):
        raise UnsupportedError(f"ONNX has no {op} at opset {opset}")
    schema = onnx.defs.get_schema(op, opset)
    dtypes = {c.type_param_str: _dtypes(c.allowed_type_strs) for c in schema.type_constraints}
    inputs, outputs = (tuple(formal.type_str for formal in side) for side in (schema.inputs, schema.outputs))
    if former_attribute(op, opset):
        inputs += ("tensor(int64)",)
    dtypes |= {fixed: _dtypes([fixed]) for fixed in inputs + outputs if fixed not in dtypes}
    return Signature(inputs, outputs, dtypes, schema.since_version)


@functools.cache
def attribute_names(op: str, opset: int) -> frozenset[str]:
    return frozenset(onnx.defs.get_schema(op, opset).attributes)


def former_attribute(op: str, opset: int) -> str | None:
    """The attribute that takes the place of the op's second input at this opset, if one does."""
    name, since = _FORMER_ATTRIBUTES.get(op, (None, 0))
    return name if opset < since else None


# Reads the finished graph, and replaces some of its values.
Pass = Callable[[Edits], None]
# Whether the device runs a node itself, given its op, inputs, attributes and results.
Placement = Callable[[str, Sequence[Tensor | None], Mapping[str, Any], Sequence[Like]], bool]
# Given a builder, a real tensor, a bool of rank 0 and a label: that tensor, through a node with the label that fails
# the run unless the bool holds.
Guard = Callable[["Builder", Tensor, Tensor, str], Tensor]


@dataclasses.dataclass(frozen=True)
class Target:
    """The defaults are those of the specification alone."""

    opset: int = DEFAULT_OPSET
    runtime: str = "ONNX"
    version: tuple[int, ...] = ()
    device: str = ""
    opsets: Sequence[int] = OPSETS  # All that the runtime loads.
    kernels: Callable[[str, int], Signature] = specified_signature
    # For a runtime that hands what its device lacks to the CPU. `kernels` is then what loads at all.
    on_device: Placement | None = None
    # Without these, a lowering keeps to float32 and to straight code wherever it can be right in them.
    has_float64: bool = True
    has_loops: bool = True
    # What loads, but a lowering with another way does without: "Attention", "Resize.antialias", "MatMul.float16".
    avoided: frozenset[str] = frozenset()
    # For a runtime on which an index out of bounds is no error.
    guard: Guard | None = None
    # For a target whose device has run no file: says so, and where its table came from. `check` prints it.
    caveat: str = ""
    # Tried on each node as it is built: the repairs, and then the tuning that needs no more than that node.
    rewrites: Sequence[Rewrites] = ()
    passes: Sequence[Pass] = ()
    # The names of the tuning that is in force. A lowering that has a faster form asks for it here.
    tuning: frozenset[str] = frozenset()
    # Whether the file may hold the runtime's own ops, which are not in the specification.
    contrib_ops: bool = False
    # Whether a weight that is read in two layouts is stored in both.
    copies_tied_weights: bool = False
    # The weights that are stored as they are, with nothing computed from their values, so that others can replace them.
    replaceable_weights: Container[str] = frozenset()
    # The versions that the user gives for the domains of custom ops.
    domains: tuple[tuple[str, int], ...] = ()
    # Whether the user left the opset to us.
    opset_is_default: bool = False
    # How deep branches and loops may nest. Protocol buffers nest 100 messages deep, and each subgraph takes three.
    max_nesting: int = 24

    def __str__(self) -> str:
        runtime = f"{self.runtime} {'.'.join(map(str, self.version))}".strip()
        return f"{runtime} at opset {self.opset}"

    def predates(self, version: tuple[int, int]) -> bool:
        """Whether the runtime has versions, and is from before this one."""
        return bool(self.version) and self.version < version

    def signature(self, op: str) -> Signature:
        return self.kernels(op, self.opset)


def _dtypes(type_strings: Sequence[str]) -> frozenset[torch.dtype]:
    return frozenset(dtype for name, dtype in BY_ONNX_NAME.items() if f"tensor({name})" in type_strings)
