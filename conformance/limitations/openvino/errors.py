"""What is refused for OpenVINO, and what it rejects with an error of its own."""

from __future__ import annotations

import torch
from torch.nn import functional

from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample

_IMAGES = torch.ones(2, 3, 5, 5)


def _has_no_elements(failure: Failure) -> bool:
    return any(x.numel() == 0 for x in (*failure.inputs, *failure.expected))


LIMITATIONS = [
    Limitation(
        reason="refused: OpenVINO would compute float64 in float32",
        stage="convert",
        explains=lambda failure: failure.says("OpenVINO has no float64"),
        witness=Witness(torch.exp, sample(torch.ones(2, dtype=torch.float64))),
    ),
    Limitation(
        reason="refused: OpenVINO would clamp a constant to 32 bits",
        stage="convert",
        explains=lambda failure: failure.says("OpenVINO computes int64 in 32 bits"),
        witness=Witness(torch.add, sample(torch.arange(3), 2**40)),
    ),
    Limitation(
        reason="refused: OpenVINO lacks the fnuz kinds of float8",
        stage="convert",
        explains=lambda failure: failure.says(r"OpenVINO has no float8_\w+fnuz"),
        witness=Witness(lambda x: x.to(torch.float8_e4m3fnuz).float(), sample(torch.ones(2))),
    ),
    Limitation(
        reason="OpenVINO finds shapes that PyTorch rejects as it loads the file, and not in the run",
        stage="load",
        explains=lambda failure: failure.mode == "errors" and failure.says("While validating"),
        witness=Witness(
            torch.scatter_add, sample(torch.zeros(3, 5), 0, torch.ones(2, 2).long(), torch.ones(2, 5, 2)), "errors"
        ),
    ),
    Limitation(
        reason="OpenVINO's reflecting Pad and its pools reject an empty batch",
        stage="run",
        explains=lambda failure: (
            _has_no_elements(failure) and failure.says(r"PadMode::REFLECT|Pool node .*(batch_size|channel_count)")
        ),
        witness=Witness(functional.avg_pool2d, sample(_IMAGES, 2), "dynamic"),
    ),
    Limitation(
        reason="OpenVINO's pools reject a dynamic size that is less than the kernel's, which ceil_mode allows",
        stage="run",
        explains=lambda failure: failure.says(r"Pool node .*cmp::le\(kernel"),
        witness=Witness(functional.avg_pool1d, sample(torch.ones(1, 5), 2, 2, ceil_mode=True), "dynamic"),
    ),
    Limitation(
        reason="OpenVINO moves an Expand past the node that reads it, and then takes sizes of 0 and 1 to make 1",
        stage="run",
        explains=lambda failure: _has_no_elements(failure) and failure.says("dimension equal 0 cannot be broadcasted"),
        witness=Witness(
            torch.special.shifted_chebyshev_polynomial_v, sample(torch.rand(5, 1), torch.full([5], 2.0)), "dynamic"
        ),
    ),
]
