"""Opsets before 18.

Lowerings, repairs and passes all see ONNX as it is from opset 18 on. A node that an older opset has no way to say is
*backported* as it is built: replaced by nodes that it can say. One that it only spells otherwise, with an attribute in
place of a constant input, stays as it is in the graph and is *respelled* as the file is written.
"""

from atenforge.ops.core.backports import bits, fourier, movement, numeric, scatter
from atenforge.ops.core.backports.spelling import respelled
from atenforge.ops.core.backports.table import backport

__all__ = ["backport", "bits", "fourier", "movement", "numeric", "respelled", "scatter"]
