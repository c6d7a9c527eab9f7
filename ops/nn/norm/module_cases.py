"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance import Sample
from atenforge.conformance.spec.modules import module_case
from atenforge.ops import aten
from atenforge.ops.nn.norm import batch, layer


def _with_its_channels(resized: Sample) -> Sample | None:
    """PyTorch holds an input's channels against the module's only if the input has elements."""
    x = resized.args[0]
    return resized if x.numel() or x.shape[1] == resized.input.num_features else None


CASES = [
    *(
        module_case(f"{kind}{rank}d", lowering, training=training, resize=_with_its_channels)
        for kind, lowering in (("BatchNorm", batch.batch_norm), ("InstanceNorm", batch.instance_norm))
        for rank in (1, 2, 3)
        for training in (False, True)
    ),
    module_case("GroupNorm", layer.group_norm),
    module_case("LayerNorm", layer.layer_norm),
    module_case("LocalResponseNorm", aten.avg_pool2d.default, aten.avg_pool3d.default),
    module_case("RMSNorm", layer.rms_norm),
]
