"""Connectionist temporal classification, by the forward recursion of Graves et al. 2006, section 4.1."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TypeAlias

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.nn.loss.reductions import MEAN, reduced

Lengths: TypeAlias = Tensor | Sequence[Dim]


def _as_vector(g: Builder, lengths: Lengths) -> Tensor:
    return g.flatten(lengths).to(torch.int64) if isinstance(lengths, Tensor) else g.vector(lengths)


def _longest(g: Builder, lengths: Lengths) -> Dim:
    if isinstance(lengths, Tensor):
        return g.size_from(g.amax(g.pad(_as_vector(g, lengths), {0: (0, 1)})), low=0)
    return functools.reduce(g.sizes.max, [0, *lengths])


def _states(g: Builder, targets: Tensor, lengths: Tensor, longest: Dim, blank: int) -> Tensor:
    """Each target with a blank before, between and after its labels. `targets` are rows, or else lie end to end."""
    starts = g.arange(lengths.shape[0]) * targets.shape[1] if targets.rank == 2 else g.cumsum(lengths, 0) - lengths
    state = g.arange(2 * longest + 1)
    is_label = (state % 2 == 1) & (state < 2 * g.unsqueeze(lengths, 1))
    symbols = g.pad(g.flatten(targets).to(torch.int64), {0: (1, 0)}, blank)
    return g.take(symbols, 0, g.where(is_label, 1 + g.unsqueeze(starts, 1) + state // 2, 0))


def _shifted(g: Builder, x: Tensor, steps: int, fill: float) -> Tensor:
    """At each state, the value of the one `steps` before it."""
    return g.narrow(g.pad(x, {1: (steps, 0)}, fill), 1, 0, x.shape[1])


def _log_sum(g: Builder, *logs: Tensor) -> Tensor:
    largest = functools.reduce(g.maximum, logs)
    largest = g.where(largest == -math.inf, 0, largest)
    return g.log(functools.reduce(operator.add, (g.exp(x - largest) for x in logs))) + largest


@lowers(aten._ctc_loss.default, aten._ctc_loss.Tensor)
def forward_variables(
    g: Builder,
    log_p: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
    zero_infinity: bool,
) -> tuple[Tensor, Tensor]:
    """Each example's negative log likelihood, and log alpha. Here, `zero_infinity` shapes only the gradient."""
    durations, lengths = (g.unsqueeze(_as_vector(g, x), 1) for x in (input_lengths, target_lengths))
    states = _states(g, targets, g.squeeze(lengths, 1), _longest(g, target_lengths), blank)
    may_skip = states != _shifted(g, states, 2, blank)

    def step(t: Dim, alpha: Tensor) -> list[Tensor]:
        skipping = g.where(may_skip, _shifted(g, alpha, 2, -math.inf), -math.inf)
        arriving = _log_sum(g, alpha, _shifted(g, alpha, 1, -math.inf), skipping)
        alpha = g.where(durations > t, arriving + g.gather(g.select(log_p, 0, t), 1, states), alpha)
        return [alpha, alpha]

    start = g.where(g.positions(states, 1) == 0, g.tensor(0, log_p.dtype), -math.inf)
    alpha, history = g.loop(step, [g.expand(start, states.shape)], count=log_p.shape[0])
    endings = (g.gather(x, 1, 2 * lengths) for x in (alpha, _shifted(g, alpha, 1, -math.inf)))
    return -g.squeeze(_log_sum(g, *endings), 1), g.transpose(history, 0, 1)


@lowers(aten.ctc_loss.IntList, aten.ctc_loss.Tensor)
def ctc(
    g: Builder,
    log_p: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
    reduction: int,
    zero_infinity: bool,
) -> Tensor:
    batched = log_p if log_p.rank == 3 else g.unsqueeze(log_p, 1)
    losses, _ = forward_variables(g, batched, targets, input_lengths, target_lengths, blank, zero_infinity)
    if zero_infinity:
        losses = g.where(losses == math.inf, 0, losses)
    if reduction == MEAN:
        losses = losses / g.maximum(_as_vector(g, target_lengths), 1).to(losses.dtype)
    return reduced(g, losses if log_p.rank == 3 else g.squeeze(losses, 0), reduction)


@lowers(aten._ctc_loss_backward.default, aten._ctc_loss_backward.Tensor)
def ctc_backward(
    g: Builder,
    gradient: Tensor,
    log_p: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    losses: Tensor,
    log_alpha: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Tensor:
    """Equation 16, by the backward recursion. As in PyTorch, that is the gradient of the logits before a softmax."""
    durations, lengths = (g.unsqueeze(_as_vector(g, x), 1) for x in (input_lengths, target_lengths))
    states = _states(g, targets, g.squeeze(lengths, 1), _longest(g, target_lengths), blank)
    may_skip = states != _advanced(g, states, 2, blank)
    state, steps = g.positions(states, 1), log_p.shape[0]
    ending = g.where((state == 2 * lengths) | (state == 2 * lengths - 1), g.tensor(0, log_p.dtype), -math.inf)
    losses = g.unsqueeze(losses, 1)

    def step(index: Dim, beta: Tensor) -> list[Tensor]:
        t = steps - 1 - index
        row = g.select(log_p, 0, t)
        skipping = g.where(may_skip, _advanced(g, beta, 2, -math.inf), -math.inf)
        onward = g.where(durations > t + 1, _log_sum(g, beta, _advanced(g, beta, 1, -math.inf), skipping), ending)
        alpha = g.narrow(g.select(log_alpha, 1, t), 1, 0, states.shape[1])
        shares = g.where(state <= 2 * lengths, g.exp(alpha + onward + losses), 0)
        posterior = g.scatter(g.full(row.shape, 0, row.dtype), 1, states, shares, "add")
        return [onward + g.gather(row, 1, states), posterior]

    _, posteriors = g.loop(step, [ending], count=steps)
    # PyTorch divides by each probability, and by that of the whole target.
    undefined = (log_p == -math.inf) | (losses == math.inf)
    result = g.where(undefined, math.nan, g.exp(log_p) - g.flip(posteriors, 0)) * g.unsqueeze(gradient, 1)
    counted = g.positions(log_p, 0) < durations
    return g.where(counted & (losses != math.inf) if zero_infinity else counted, result, 0)


def _advanced(g: Builder, x: Tensor, steps: int, fill: float) -> Tensor:
    """At each state, the value of the one `steps` after it."""
    return g.narrow(g.pad(x, {1: (0, steps)}, fill), 1, steps, x.shape[1])
