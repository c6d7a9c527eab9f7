"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance import torch_version
from atenforge.conformance.spec.modules import FEATURES, module_case, on_arguments
from atenforge.ops import aten
from atenforge.ops.nn.loss import ctc, likelihood, margins, pointwise, ranking, samples

CASES = [
    module_case("BCELoss", pointwise.binary_cross_entropy),
    module_case("BCEWithLogitsLoss", pointwise.binary_cross_entropy_with_logits),
    module_case("CTCLoss", ctc.ctc, resize=on_arguments(samples.with_known_labels)),
    module_case("CosineEmbeddingLoss", ranking.cosine_embedding),
    module_case("CrossEntropyLoss", likelihood.cross_entropy, resize=on_arguments(samples.with_classes)),
    module_case("GaussianNLLLoss", aten.log.default, aten.clamp.default),
    module_case("HingeEmbeddingLoss", ranking.hinge_embedding),
    module_case("HuberLoss", pointwise.huber),
    module_case("KLDivLoss", pointwise.kullback_leibler),
    module_case("L1Loss", pointwise.absolute_error),
    module_case(
        "LinearCrossEntropyLoss", likelihood.cross_entropy, fixed_dims=FEATURES, enabled_if=torch_version >= "2.13"
    ),
    module_case("MSELoss", pointwise.squared_error),
    module_case("MarginRankingLoss", ranking.margin_ranking),
    module_case("MultiLabelMarginLoss", margins.multilabel_margin, resize=on_arguments(samples.with_examples)),
    module_case("MultiLabelSoftMarginLoss", aten.log_sigmoid.default),
    module_case("MultiMarginLoss", margins.multi_margin, resize=on_arguments(samples.with_examples)),
    module_case("NLLLoss", likelihood.nll),
    module_case("PoissonNLLLoss", pointwise.poisson),
    module_case("SmoothL1Loss", pointwise.smooth_l1),
    module_case("SoftMarginLoss", pointwise.soft_margin),
]
