"""Ways round what OpenVINO gets wrong. Importing a module here registers its repairs."""

from atenforge.ops.runtimes.openvino.repairs import forms, indices, integers, non_finite
from atenforge.ops.runtimes.openvino.repairs.table import REPAIRS, TYPED_REPAIRS

__all__ = ["REPAIRS", "TYPED_REPAIRS", "forms", "indices", "integers", "non_finite"]
