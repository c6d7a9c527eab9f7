"""What is refused for OpenVINO, and what it rejects with an error of its own."""

from __future__ import annotations

import torch
from torch.nn import functional

from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample

_IMAGES = torch.ones(2, 3, 5, 5)


def _has_no_elements(failure: Failure) -> bool:
    return any(x.numel() == 0 for x in (*failure.inputs, *failure.expected))


def _gru(x: torch.Tensor, weight: torch.Tensor) -> object:
    hidden = x.new_zeros(1, x.shape[1], 2)
    return torch.gru(x, hidden, [weight, torch.ones(6, 2)], False, 1, 0.0, False, False, False)


def _pool_levels(x: torch.Tensor) -> torch.Tensor:
    return functional.avg_pool2d(torch.quantize_per_tensor(x, 0.1, 0, torch.quint8), 2).dequantize()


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
        reason="refused: a range of random integers is wider than OpenVINO's 32 bits",
        stage="convert",
        explains=lambda failure: failure.says("random integers needs more than the 32 bits"),
        witness=Witness(torch.randint_like, sample(torch.arange(3), 2**40)),
    ),
    Limitation(
        reason="refused: OpenVINO lacks the fnuz kinds of float8",
        stage="convert",
        explains=lambda failure: failure.says(r"OpenVINO has no float8_\w+fnuz"),
        witness=Witness(lambda x: x.to(torch.float8_e4m3fnuz).float(), sample(torch.ones(2))),
    ),
    Limitation(
        reason="refused: OpenVINO needs the weights of a GRU in a fixed shape",
        stage="convert",
        explains=lambda failure: failure.says("weights of a GRU in a fixed shape"),
        witness=Witness(_gru, sample(torch.ones(4, 5, 3), torch.ones(6, 3)), "dynamic"),
    ),
    Limitation(
        reason="OpenVINO finds shapes that PyTorch rejects as it loads the file, and not in the run",
        stage="load",
        explains=lambda failure: failure.mode == "errors" and failure.says("While validating|Index is out of bounds"),
        witness=Witness(
            torch.scatter_add, sample(torch.zeros(3, 5), 0, torch.ones(2, 2).long(), torch.ones(2, 5, 2)), "errors"
        ),
    ),
    Limitation(
        reason="OpenVINO's DepthToSpace, pools and reflecting Pad reject an empty batch or no channels",
        stage="run",
        explains=lambda failure: (
            _has_no_elements(failure)
            and failure.says(r"DepthToSpace node|PadMode::REFLECT|Pool node .*(batch_size|channel_count)")
        ),
        witness=Witness(functional.avg_pool2d, sample(_IMAGES, 2), "dynamic"),
    ),
    Limitation(
        reason="OpenVINO's pools reject an image that is smaller than the window, where PyTorch's result is empty",
        stage="run",
        explains=lambda failure: failure.says(r"Pool node .*cmp::le\(kernel"),
        witness=Witness(_pool_levels, sample(torch.ones(1, 1, 5, 7)), "dynamic"),
    ),
]
