"""op_db has no recurrent ops."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample

_STEPS, _BATCH, _FEATURES, _HIDDEN, _PROJECTED = 9, 7, 5, 11, 3


def _small(make: Make, *shape: int) -> torch.Tensor:
    """On the scale of trained weights, so that the gates aren't saturated."""
    return make(*shape, low=-0.4, high=0.4)


def _weights(make: Make, gates: int, features: int, recurrent: int, biases: bool) -> list[torch.Tensor]:
    shapes = [(gates * _HIDDEN, features), (gates * _HIDDEN, recurrent), *[(gates * _HIDDEN,)] * (2 * biases)]
    return [_small(make, *shape) for shape in shapes]


def layers(gates: int, make: Make) -> Iterator[Sample]:
    is_lstm = gates == 4
    for depth, directions, biases, projected in itertools.product((1, 2), (1, 2), (True, False), {False, is_lstm}):
        width, batch_first = _PROJECTED if projected else _HIDDEN, biases != (depth == 2)
        parameters = []
        for layer in range(depth):
            for _ in range(directions):
                parameters += _weights(make, gates, width * directions if layer else _FEATURES, width, biases)
                parameters += [_small(make, width, _HIDDEN)] * projected
        x = _small(make, *((_BATCH, _STEPS) if batch_first else (_STEPS, _BATCH)), _FEATURES)
        hidden, cell = (_small(make, depth * directions, _BATCH, size) for size in (width, _HIDDEN))
        state = [hidden, cell] if is_lstm else hidden
        yield sample(x, state, parameters, biases, depth, 0.5 * biases, not biases, directions == 2, batch_first)


def cells(gates: int, make: Make) -> Iterator[Sample]:
    for biases in (True, False):
        hidden, cell = _small(make, _BATCH, _HIDDEN), _small(make, _BATCH, _HIDDEN)
        state = [hidden, cell] if gates == 4 else hidden
        yield sample(_small(make, _BATCH, _FEATURES), state, *_weights(make, gates, _FEATURES, _HIDDEN, biases))


def with_fitting_weights(resized: Sample) -> Sample | None:
    """PyTorch's fused kernels trust nn.LSTM to have checked the shapes, so only steps and batch may change."""
    (state, parameters, _, depth, _, _, bidirectional, _), x = resized.args, resized.input
    sizes = {size for weight in parameters for size in weight.shape} | {x.shape[-1]}
    usual = {_FEATURES, _PROJECTED, 2 * _PROJECTED, *(count * _HIDDEN for count in range(1, 5))}
    hidden = state[0] if isinstance(state, list) else state
    fits = sizes <= usual and x.shape[-1] == _FEATURES and len(hidden) == depth * (1 + bidirectional)
    return resized if fits else None


def with_whole_gates(gates: int, resized: Sample) -> Sample | None:
    """torch 2.9 crashes on a cell whose weights have too few rows, where later versions reject it."""
    input_weights, hidden_weights = resized.args[1:3]
    return resized if len(input_weights) == len(hidden_weights) == gates * hidden_weights.shape[1] else None
