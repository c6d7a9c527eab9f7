"""Fake quantization that also chooses its grid, from a moving average of the least and greatest values it has seen.

Two switches, which are tensors, say whether to update the averages and whether to quantize. The grid is chosen afresh
from the averages at each call that quantizes, and stored in `scale` and `zero_point`.
"""

from __future__ import annotations

from typing import Any

import torch

from atenforge.ops import Builder, Mutating, Tensor, UnsupportedError, aten, axis, known, lowers
from atenforge.ops.quantization import grids
from atenforge.ops.quantization.levels import converted, only_value, reshaped

_STATE = ("running_min", "running_max", "scale", "zero_point")
# A smaller scale would be subnormal in float16.
_LEAST_SCALE = 6.1e-5
# For a range that holds nothing but zero.
_ARBITRARY_SCALE = 0.1


@lowers(aten._fused_moving_avg_obs_fq_helper.default)
def observe_and_snap(
    g: Builder,
    x: Tensor,
    observing: Tensor,
    quantizing: Tensor,
    least: Tensor,
    greatest: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    rate: float,
    low: int,
    high: int,
    dim: int,
    per_channel: bool,
    symmetric: bool,
) -> Mutating:
    if least.is_empty:
        raise UnsupportedError("its observer has no statistics yet: run the model once before you export it")
    if least.dtype != torch.float32:
        raise UnsupportedError("its observer's statistics must be float32")
    before = [least, greatest, scale, zero_point]
    others = [i for i in range(x.rank) if not per_channel or i != axis(dim, x.rank)]

    def observed() -> list[Tensor]:
        return [_averaged(g, least, g.amin(x, others), rate), _averaged(g, greatest, g.amax(x, others), rate)]

    ends = g.cond(observing != 0, observed, lambda: [least, greatest])

    def chosen() -> list[Tensor]:
        grid = _choose_grid(g, ends[0], ends[1], low, high, symmetric)
        return [
            converted(reshaped(new, old.shape), old.dtype) for new, old in zip(grid, (scale, zero_point), strict=True)
        ]

    step, zero = g.cond(quantizing != 0, chosen, lambda: [scale, zero_point])
    if per_channel:
        snapped = grids.per_channel_with_mask(g, x, step, zero, dim, low, high)
    else:
        snapped = grids.per_tensor_with_mask(g, x, step, zero, low, high)
    writes = {name: new for name, new, old in zip(_STATE, [*ends, step, zero], before, strict=True) if new is not old}
    return Mutating(grids.unless_off(g, quantizing, snapped, x), writes)


@lowers(aten._fused_moving_avg_obs_fq_helper_functional.default)
def observe_and_snap_functional(g: Builder, x: Tensor, observing: Tensor, quantizing: Tensor, *rest: Any) -> Any:
    done = observe_and_snap(g, x, observing, quantizing, *rest)
    return [*done.result, *(done.writes.get(name, old) for name, old in zip(_STATE, rest, strict=False))]


@lowers(aten.fused_moving_avg_obs_fake_quant.default)
def observed_fake_quantize(g: Builder, x: Tensor, observing: Tensor, quantizing: Tensor, *rest: Any) -> Mutating:
    """An empty input leaves the state as it is."""
    if x.is_empty:
        return Mutating(x, {})
    is_frozen = (
        only_value(observing) == 0 and quantizing.constant is not None
    )  # Its grid is then the same in each call.
    if not known(has_elements := x.numel > 0) and not is_frozen:
        observing, quantizing = (_only_if(g, has_elements, switch) for switch in (observing, quantizing))
    done = observe_and_snap(g, x, observing, quantizing, *rest)
    return Mutating(done.result.value, done.writes)


def _only_if(g: Builder, condition: Any, switch: Tensor) -> Tensor:
    """A switch that is off for certain stays so, which keeps a frozen observer out of the graph."""
    return switch if switch.constant is not None and not switch.constant.item() else g.where(condition, switch, 0)


def _averaged(g: Builder, average: Tensor, latest: Tensor, rate: float) -> Tensor:
    """An infinite average stands for an observer that has seen nothing."""
    latest = g.reshape(latest, average.shape).to(average.dtype)
    return g.where(g.isinf(average), latest, average + (latest - average) * rate)


def _choose_grid(g: Builder, least: Tensor, greatest: Tensor, low: int, high: int, symmetric: bool) -> list[Tensor]:
    """The scale and zero point of the finest grid that spans the range and holds 0 (Jacob et al. 2018, section 3).

    Each value is rounded to float32 where PyTorch's FBGEMM rounds it: a range that is even about 0 puts the zero
    point halfway between two levels, and the last bit decides.
    """
    if least.constant is not None and greatest.constant is not None and (least.constant <= greatest.constant).all():
        return [*map(g.constant, _grid_of_pytorch(least.constant, greatest.constant, low, high, symmetric))]
    least = g.guard(least, g.all(least <= greatest), "an observer has seen no data, or has seen NaN")
    straddles = (least < 0) & (greatest > 0)
    if symmetric:
        above = (high - low) // 2
        step = g.maximum(least / -(above + 1), greatest / above)
        least, greatest = g.where(straddles, step * -(above + 1), least), g.where(straddles, step * above, greatest)
    least, greatest = g.minimum(least, 0), g.maximum(greatest, 0)
    exact = ((greatest.to(torch.float64) - least.to(torch.float64)) / (high - low)).to(torch.float32)
    exact = g.where(g.isinf(1 / exact), _ARBITRARY_SCALE, exact)
    scale = g.maximum(exact, _LEAST_SCALE)
    # Where the scale was raised, the range grows with it.
    growth, step = scale / exact, scale.to(torch.float64)
    below_zero, above_zero = (abs(end * growth).to(torch.float64) / step for end in (least, greatest))
    # Either end gives the zero point. That with the smaller terms gives it with less rounding.
    zero = g.where(abs(low) + below_zero < abs(high) + above_zero, low + below_zero, high - above_zero)
    if symmetric:
        zero = g.where(straddles, (low + high) / 2, zero)
    return [scale, g.op.Round(g.clamp(zero, low, high))]


def _grid_of_pytorch(
    least: torch.Tensor, greatest: torch.Tensor, low: int, high: int, symmetric: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """For a frozen observer, whose grid must be a stored one for a runtime to fuse it."""
    least, greatest = least.flatten().clone(), greatest.flatten().clone()
    scale, zero_point = torch.ones_like(least), torch.zeros_like(least, dtype=torch.int32)
    off, on = torch.tensor([[0], [1]], device="cpu")
    state = least, greatest, scale, zero_point
    torch.fused_moving_avg_obs_fake_quant(least[:, None], off, on, *state, 0.0, low, high, 0, True, symmetric)
    return scale, zero_point
