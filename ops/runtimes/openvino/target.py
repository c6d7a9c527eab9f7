"""The target for OpenVINO's ONNX front end and CPU plug-in."""

from __future__ import annotations

import dataclasses
import functools
import json
from pathlib import Path

import torch

from atenforge.ops.core.dtypes import HALVES
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.targets import Signature, Target, specified_signature
from atenforge.ops.runtimes.openvino.checks import guard
from atenforge.ops.runtimes.openvino.repairs import REPAIRS, TYPED_REPAIRS
from atenforge.ops.runtimes.openvino.repairs.empty_tensors import compute_empty_constants, keep_dynamic_sizes
from atenforge.ops.runtimes.openvino.repairs.long_chains import cut_long_chains
from atenforge.ops.runtimes.openvino.repairs.loops import repair_loops
from atenforge.ops.runtimes.openvino.repairs.random_numbers import hide_draws
from atenforge.ops.runtimes.openvino.repairs.ranking import order_ties
from atenforge.ops.runtimes.openvino.repairs.subgraphs import copy_outputs_that_bodies_read, widen_branch_results

VERSION = (2026, 5)

_NARROW_INTEGERS = frozenset({torch.uint8, torch.int8, torch.uint16, torch.int16})
_WRONG_DTYPES = {
    # These saturate, are computed in 32 bits and never wrap round, or are not converted.
    **dict.fromkeys(op_set("Abs Add BitwiseNot CumSum Div Mod Mul Neg Pow Sub TopK"), _NARROW_INTEGERS),
    # Their attributes would be rounded to the tensor's dtype.
    **dict.fromkeys(op_set("Celu HardSigmoid LeakyRelu Selu"), frozenset(HALVES)),
}
# The last has to see what the others have built.
_PASSES = (
    copy_outputs_that_bodies_read,
    widen_branch_results,
    cut_long_chains,
    hide_draws,
    order_ties,
    repair_loops,
    keep_dynamic_sizes,
    compute_empty_constants,
)


def openvino_target(opset: int) -> Target:
    return Target(
        opset,
        "OpenVINO",
        VERSION,
        kernels=_signature,
        has_float64=False,
        avoided=frozenset({"Resize.antialias"}),  # It loads, and is ignored.
        guard=guard,
        rewrites=[TYPED_REPAIRS, REPAIRS],
        passes=_PASSES,
    )


@functools.cache
def _signature(op: str, opset: int) -> Signature:
    specified = specified_signature(op, opset)
    if op not in _converted_ops():
        return dataclasses.replace(specified, dtypes=dict.fromkeys(specified.dtypes, frozenset()))
    wrong = _WRONG_DTYPES.get(op, frozenset())
    return dataclasses.replace(specified, dtypes={name: allowed - wrong for name, allowed in specified.dtypes.items()})


@functools.cache
def _converted_ops() -> frozenset[str]:
    """From tools/snapshot_openvino.py. The front end goes by an op's name, and leaves its dtype to the plug-in."""
    path = Path(__file__).with_name("kernels") / "openvino-{}.{}.json".format(*VERSION)
    return frozenset(json.loads(path.read_text())["ops"])
