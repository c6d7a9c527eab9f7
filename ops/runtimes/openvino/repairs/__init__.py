"""Ways round what OpenVINO gets wrong. Importing a module here registers its repairs."""

from atenforge.ops.runtimes.openvino.repairs import forms, indices, integers, non_finite
from atenforge.ops.runtimes.openvino.repairs.table import REPAIRS

__all__ = ["REPAIRS", "forms", "indices", "integers", "non_finite"]
