"""Ways round what OpenVINO gets wrong. Importing a module here registers its repairs."""

from atenforge.ops.runtimes.openvino.repairs import (
    detection,
    forms,
    halves,
    indices,
    integers,
    non_finite,
    quantized,
    quotients,
)
from atenforge.ops.runtimes.openvino.repairs.table import REPAIRS, TYPED_REPAIRS

__all__ = [
    "REPAIRS",
    "TYPED_REPAIRS",
    "detection",
    "forms",
    "halves",
    "indices",
    "integers",
    "non_finite",
    "quantized",
    "quotients",
]
