"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance.spec.modules import module_case
from atenforge.ops import aten
from atenforge.ops.nn.activation import piecewise, smooth, softmax

CASES = [
    module_case("CELU", smooth.celu),
    module_case("ELU", smooth.elu),
    module_case("GELU", smooth.gelu),
    module_case("GLU", smooth.glu),
    module_case("Hardshrink", piecewise.hardshrink),
    module_case("Hardswish", piecewise.hardswish),
    module_case("Hardtanh", piecewise.hardtanh),
    module_case("LeakyReLU", piecewise.leaky_relu),
    module_case("LogSigmoid", smooth.log_sigmoid),
    module_case("LogSoftmax", softmax.log_softmax),
    module_case("Mish", smooth.mish),
    module_case("PReLU", piecewise.prelu),
    module_case("ReLU", piecewise.relu),
    module_case("ReLU6", piecewise.hardtanh),
    module_case("SELU", smooth.selu),
    module_case("SiLU", smooth.silu),
    module_case("Sigmoid", aten.sigmoid.default),
    module_case("Softmax", softmax.softmax),
    module_case("Softmax2d", softmax.softmax),
    module_case("Softmin", softmax.softmax),
    module_case("Softplus", smooth.softplus),
    module_case("Softshrink", piecewise.softshrink),
    module_case("Softsign", aten.abs.default, aten.div.Tensor),
    module_case("Tanh", aten.tanh.default),
    module_case("Tanhshrink", aten.tanh.default, aten.sub.Tensor),
    module_case("Threshold", piecewise.threshold),
]
