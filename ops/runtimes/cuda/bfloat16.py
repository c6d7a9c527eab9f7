"""Keeps a bfloat16 model in bfloat16, in which the CUDA provider has kernels that the CPU's lacks."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from atenforge.ops.core.liveness import live_nodes, live_values
from atenforge.ops.core.rewrites import Rewrites
from atenforge.ops.core.targets import Signature, specified_signature
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.runtimes.cuda.kernels import kernel_dtypes, table_for
from atenforge.ops.runtimes.device_tables import DeviceTable
from atenforge.ops.runtimes.onnxruntime.repairs import norm_fusions

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

# Asks attention's lowerings to leave their matrix products in bfloat16.
PRODUCTS_TUNING = "bfloat16-products"
# The first in which ONNX has a bfloat16 Conv.
_CONV_OPSET = 22

BFLOAT16_REPAIRS = Rewrites()
# The runtime's fusions take these chains in bfloat16 too, though no file for the CPU has them.
for _op, _repair in (("Div", norm_fusions.divide), ("Mul", norm_fusions.multiply), ("Add", norm_fusions.add)):
    BFLOAT16_REPAIRS.add(_op, [torch.bfloat16])(_repair)


@BFLOAT16_REPAIRS.add("LayerNormalization", [torch.bfloat16])
def _unwidened_layer_norm(g: Builder, x: Tensor, *parameters: Tensor, **attributes: Any) -> Sequence[Tensor] | None:
    """The repair for an older CPU kernel would widen it, and that kernel never gets it."""
    if not g.runs("LayerNormalization", x.dtype):
        return None
    return g.append("LayerNormalization", [x, *parameters], attributes, [Like(x.dtype, x.shape)])


def with_bfloat16(table: DeviceTable, host: Callable[[str, int], Signature], op: str, opset: int) -> Signature:
    """The host's signature, and bfloat16 wherever CUDA has it."""
    signature, specified = host(op, opset), specified_signature(op, opset)
    on_cuda = kernel_dtypes(table, op, opset) or {}
    dtypes = {
        parameter: loaded | ({torch.bfloat16} & specified.dtypes[parameter] & on_cuda.get(parameter, frozenset()))
        for parameter, loaded in signature.dtypes.items()
    }
    return dataclasses.replace(signature, dtypes=dtypes)


def opset_for_convolutions(g: Builder, outputs: Sequence[Tensor]) -> int | None:
    """The opset to convert at again, if the user named none, and ours has widened a bfloat16 convolution.

    CUDA lacks some ops at that opset. A model with one of them is better off with its convolutions in float32.
    """
    target = g.target
    if not (PRODUCTS_TUNING in target.tuning and target.opset_is_default and target.opset < _CONV_OPSET):
        return None
    if _CONV_OPSET not in target.opsets or torch.bfloat16 not in target.kernels("Conv", _CONV_OPSET).dtypes["T"]:
        return None
    nodes = list(live_nodes(g.main, live_values(g.main, outputs)))
    casts = (node for node in nodes if node.op == "Cast" and node.outputs[0].dtype == torch.bfloat16)
    rounded = (x.node for cast in casts for x in cast.inputs if x is not None)
    if not any(node and node.op == "Conv" for node in rounded):
        return None
    table = table_for(target.version)
    ops = {node.op for node in nodes if node.op != "MaxPool" or len(node.outputs) > 1}  # See pooling.py.
    loses_kernel = any(
        kernel_dtypes(table, op, target.opset) and not kernel_dtypes(table, op, _CONV_OPSET) for op in ops
    )
    return None if loses_kernel else _CONV_OPSET
