"""Non-maximum suppression."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Like, Tensor, lowers, opmath


@lowers("torchvision::nms")
def nms(g: Builder, boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    boxes, scores = boxes.to(opmath(boxes.dtype)), scores.to(opmath(scores.dtype))
    scores = g.where(g.isnan(scores), math.inf, scores)
    low, high = g.split(boxes, 1, [2, 2])
    if boxes.dtype != torch.float32 or scores.dtype != torch.float32 or threshold < 0:
        return _greedy(g, low, high, scores, threshold)
    # A box whose corners are the wrong way round overlaps nothing, where ONNX would turn it over.
    boxes = g.cat([low, g.maximum(low, high)], 1)
    kept = g.op.NonMaxSuppression(
        g.unsqueeze(boxes, 0),
        g.unsqueeze(scores, 0, 1),
        [2**31 - 1],
        g.tensor([_rounded_down(min(threshold, 1.0))], torch.float32),
        out=Like(torch.int64, [None, 3]),
    )
    return g.select(kept, 1, 2)


def _rounded_down(threshold: float) -> float:
    """The float32 that the same float32 overlaps exceed."""
    nearest = torch.tensor(threshold, dtype=torch.float32, device="cpu")
    return float(nearest if float(nearest) <= threshold else nearest.nextafter(nearest - 1))


def _greedy(g: Builder, low: Tensor, high: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """Keeps the best box that is left, and drops those that it overlaps, until none is left."""

    def area(sides: Tensor) -> Tensor:
        return g.select(sides, -1, 0) * g.select(sides, -1, 1)

    areas = area(high - low)

    def keep_best(_: object, left: Tensor) -> list[Tensor]:
        top = g.amax(g.where(left, scores, -math.inf))
        best = g.argmax(left & (scores == top), 0)
        sides = g.minimum(high, g.take(high, 0, best)) - g.maximum(low, g.take(low, 0, best))
        shared = area(g.maximum(sides, 0))
        overlap = shared / (g.take(areas, 0, best) + areas - shared)
        return [left & ~(overlap.to(torch.float64) > threshold) & (g.positions(left, 0) != best), best]

    return g.loop(keep_best, [g.full(scores.shape, True, torch.bool)], while_=g.any)[1]
