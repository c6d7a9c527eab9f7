"""torch's ModuleInfos of this family."""

from __future__ import annotations

import torch

from atenforge.conformance import Sample, torch_version
from atenforge.conformance.spec.modules import FEATURES, module_case
from atenforge.ops import aten
from atenforge.ops.nn.attention import dot_product


def _drops_padding(given: Sample) -> bool:
    """Whether the encoder makes a nested tensor of its batch. Here the decoder then reads the padding, unmasked."""
    masks = given.kwargs["src_key_padding_mask"], given.kwargs["src_mask"]
    return (
        given.input.encoder.use_nested_tensor and given.args[0].ndim == 3 and masks[0] is not None and masks[1] is None
    )


def _if_the_usual_path_takes_it(resized: Sample) -> Sample | None:
    """Only the fused kernel, which PyTorch uses without autograd, takes a padding mask without elements."""
    if all(x.numel() for x in resized.tensors):
        return resized
    try:
        with torch.enable_grad():
            resized.input(*resized.args, **resized.kwargs)
    except (RuntimeError, IndexError, AssertionError):
        return None
    return resized


CASES = [
    *(
        module_case("MultiheadAttention", aten.softmax.int, training=training, fixed_dims=FEATURES)
        for training in (False, True)
    ),
    *(
        module_case(name, dot_product.attention, training=training, fixed_dims=FEATURES)
        for name in ("TransformerEncoderLayer", "TransformerEncoder")
        for training in (False, True)
    ),
    module_case("TransformerDecoderLayer", dot_product.attention, fixed_dims=FEATURES),
    module_case("Transformer", dot_product.attention, fixed_dims=FEATURES, resize=_if_the_usual_path_takes_it)
    .xfail(
        reason="this PyTorch's encoder packs padded inputs during an export too",
        stage="convert",
        matcher=_drops_padding,
        enabled_if=torch_version < "2.10",
    )
    .xfail(
        reason="PyTorch's encoder gives zeros at the padding, but only without autograd; the file computes it",
        stage="mismatch",
        matcher=_drops_padding,
    ),
]
