"""Where the modules beside this one register what they do to a node as it is built."""

import torch

from atenforge.ops.core.dtypes import ONNX_TYPES
from atenforge.ops.core.rewrites import Rewrites

REPAIRS = Rewrites()
TYPED_REPAIRS = Rewrites(takes_outs=True)

ANY_DTYPE = tuple(ONNX_TYPES)
WIDE_INTEGERS = (torch.int32, torch.int64)
