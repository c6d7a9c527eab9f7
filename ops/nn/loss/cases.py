from __future__ import annotations

import torch
from torch.nn import functional

from atenforge.conformance import OpCase, torch_version
from atenforge.ops import FLOATS, aten
from atenforge.ops.nn.loss import ctc, likelihood, margins, pointwise, ranking, samples

_FULL_PRECISION = (torch.float32, torch.float64)

_WITH_HALVES = [
    OpCase("nn.functional.mse_loss", pointwise.squared_error),
    OpCase("nn.functional.l1_loss", pointwise.absolute_error),
    OpCase("nn.functional.smooth_l1_loss", pointwise.smooth_l1),
    OpCase("nn.functional.huber_loss", pointwise.huber),
    OpCase("nn.functional.soft_margin_loss", pointwise.soft_margin),
    OpCase(
        "soft_margin_loss.overflowing",
        pointwise.soft_margin,
        op=functional.soft_margin_loss,
        samples=samples.overflowing_margins,
        dtypes=FLOATS,
    ),
    OpCase("nn.functional.binary_cross_entropy", pointwise.binary_cross_entropy),
    OpCase(
        "binary_cross_entropy.certain",
        pointwise.binary_cross_entropy,
        samples=samples.certainties,
        op=aten.binary_cross_entropy.default,
        dtypes=FLOATS,
    ).differentiated(),
    OpCase("nn.functional.binary_cross_entropy_with_logits", pointwise.binary_cross_entropy_with_logits),
    OpCase("nn.functional.kl_div", pointwise.kullback_leibler),
    OpCase("nn.functional.poisson_nll_loss", pointwise.poisson),
    OpCase("nn.functional.gaussian_nll_loss", aten.log.default, aten.clamp.default).gradient_fixes_sizes(
        "under autograd, the branch that compares the shapes leaves a size that Python then needs"
    ),
    OpCase(
        "gaussian_nll_loss.fixed_variance",
        aten.log.default,
        aten.ones_like.default,
        samples=samples.fixed_variance,
        op=functional.gaussian_nll_loss,
        dtypes=FLOATS,
    ),
    OpCase("nn.functional.margin_ranking_loss", ranking.margin_ranking),
    OpCase("nn.functional.hinge_embedding_loss", ranking.hinge_embedding),
    OpCase("nn.functional.cosine_embedding_loss", ranking.cosine_embedding),
    OpCase("nn.functional.triplet_margin_loss", ranking.triplet_margin),
    OpCase("nn.functional.triplet_margin_with_distance_loss", aten.pairwise_distance.default),
    OpCase("nn.functional.multilabel_soft_margin_loss", aten.log_sigmoid.default),
    OpCase("nn.functional.nll_loss", likelihood.nll, resize=samples.with_classes),
    *(
        OpCase(str(op), lowering, samples=drawn, op=op, dtypes=FLOATS, resize=samples.with_classes)
        for op, lowering, drawn in (
            (aten.nll_loss.default, likelihood.nll, samples.labelled_rows),
            (aten.nll_loss2d.default, likelihood.nll, samples.labelled_images),
            (aten.nll_loss_forward.default, likelihood.nll_with_total_weight, samples.labelled_rows),
            (aten.nll_loss2d_forward.default, likelihood.nll_with_total_weight, samples.labelled_images),
        )
    ),
    OpCase("nn.functional.cross_entropy", likelihood.cross_entropy, resize=samples.with_classes),
    OpCase(
        "cross_entropy.smoothed",
        likelihood.cross_entropy,
        samples=samples.smoothed,
        op=functional.cross_entropy,
        resize=samples.with_classes,
        dtypes=FLOATS,
    ).differentiated(),
    OpCase(
        "nn.functional.linear_cross_entropy",
        likelihood.linear_cross_entropy,
        likelihood.linear_cross_entropy_unreduced,
        enabled_if=torch_version >= "2.13",
    ).gradient_fixes_sizes("the chunked backward pass counts its chunks in Python"),
    OpCase(
        "linear_cross_entropy.gradients",
        likelihood.linear_cross_entropy,
        samples=samples.with_gradients,
        op=samples.chunked_linear_cross_entropy,
        dtypes=FLOATS,
        enabled_if=torch_version >= "2.13",
    ),
    OpCase(
        "linear_cross_entropy.probabilities",
        likelihood.linear_cross_entropy,
        samples=samples.with_gradients_of_probabilities,
        op=samples.chunked_linear_cross_entropy,
        dtypes=FLOATS,
        enabled_if=torch_version >= "2.14",
    ),
]

CASES = [
    *(case.judged_in_float64(reason="PyTorch rounds each step of a loss to half precision") for case in _WITH_HALVES),
    OpCase("nn.functional.multi_margin_loss", margins.multi_margin, resize=samples.with_examples),
    OpCase("nn.functional.multilabel_margin_loss", margins.multilabel_margin, resize=samples.with_examples),
    OpCase(
        "multilabel_margin_loss_forward",
        margins.multilabel_margin_with_mask,
        samples=samples.listed_labels,
        resize=samples.with_examples,
        op=aten.multilabel_margin_loss_forward.default,
        dtypes=_FULL_PRECISION,
    ),
    OpCase("nn.functional.ctc_loss", ctc.ctc, resize=samples.with_known_labels),
    OpCase(
        "ctc_loss.corners",
        ctc.ctc,
        samples=samples.alignments,
        op=functional.ctc_loss,
        resize=samples.with_known_labels,
        dtypes=_FULL_PRECISION,
    ).differentiated(),
    # PyTorch leaves log alpha uninitialized beyond each example's lengths.
    *(
        OpCase(
            str(op),
            ctc.forward_variables,
            samples=drawn,
            op=op,
            dtypes=_FULL_PRECISION,
            shape_only=[1],
            resize=samples.with_known_labels,
        )
        for op, drawn in (
            (aten._ctc_loss.default, samples.alignments_by_list),
            (aten._ctc_loss.Tensor, samples.alignments_by_tensor),
        )
    ),
]
