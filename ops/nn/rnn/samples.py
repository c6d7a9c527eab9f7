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


def _batch_sizes(steps: int, batch: int) -> torch.Tensor:
    """Of sequences whose lengths fall from `steps` by 2 and by 0 in turn, but not below 1."""
    lengths = (steps - (torch.arange(batch) + 1) // 2 * 2).clamp(min=1)
    return (torch.arange(steps)[:, None] < lengths).sum(1)


def _cycled(rows: torch.Tensor, count: int) -> torch.Tensor:
    return rows[torch.arange(count) % len(rows)]


def packed_layers(gates: int, make: Make) -> Iterator[Sample]:
    batch_sizes = _batch_sizes(_STEPS, _BATCH)
    for call in layers(gates, make):
        yield sample(_small(make, int(batch_sizes.sum()), _FEATURES), batch_sizes, *call.args[:-1])


def paddings(make: Make) -> Iterator[Sample]:
    for batch_first in (False, True):
        for lengths, trailing in (([6, 4, 4, 1], (3,)), ([5, 2, 2, 2], ()), ([6, 6, 6, 6], (2, 3)), ([1], (3,))):
            shape = (len(lengths), 6) if batch_first else (6, len(lengths))
            yield sample(make(*shape, *trailing), torch.tensor(lengths), batch_first)


def packings(make: Make) -> Iterator[Sample]:
    for batch_first, (value, total_length) in itertools.product((False, True), ((0, -1), (1, 0), (7, 12))):
        for batch_sizes, trailing in (([4, 3, 3, 1, 1], (3,)), ([2, 2, 2], ()), ([1], (2, 3))):
            yield sample(make(sum(batch_sizes), *trailing), torch.tensor(batch_sizes), batch_first, value, total_length)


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


def with_fitting_batch_sizes(resized: Sample) -> Sample | None:
    """PyTorch trusts the batch sizes to fall from the state's batch, and to add up to the rows of the data."""
    data, batch_sizes, hidden, *rest = resized.tensors
    if not (len(data) and len(batch_sizes) and hidden.shape[1]):
        return None
    if with_fitting_weights(sample(data, *resized.args[1:], False)) is None:
        return None
    batch_sizes = _batch_sizes(len(batch_sizes), hidden.shape[1])
    return resized.with_tensors([_cycled(data, int(batch_sizes.sum())), batch_sizes, hidden, *rest])


def with_sorted_lengths(resized: Sample) -> Sample:
    x, lengths = resized.tensors
    return resized.with_tensors([x, lengths.sort(descending=True).values])


def with_all_rows_counted(resized: Sample) -> Sample | None:
    """The batch sizes of one long sequence and some short ones, with as many rows between them as the data has."""
    data, batch_sizes = resized.tensors
    if not 0 < len(batch_sizes) <= len(data):
        return None
    batch_sizes = torch.ones_like(batch_sizes)
    batch_sizes[0] += len(data) - len(batch_sizes)
    return resized.with_tensors([data, batch_sizes])


def with_whole_gates(gates: int, resized: Sample) -> Sample | None:
    """torch 2.9 crashes on a cell whose weights have too few rows, where later versions reject it."""
    input_weights, hidden_weights = resized.args[1:3]
    return resized if len(input_weights) == len(hidden_weights) == gates * hidden_weights.shape[1] else None


_GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}


def recurrences(make: Make) -> Iterator[Sample]:
    for kind, gates in _GATES.items():
        width = gates * _HIDDEN
        shapes = [(_STEPS, _BATCH, width), (width, _HIDDEN), (width,), (_BATCH, _HIDDEN), (_BATCH, _HIDDEN)]
        yield sample(kind, *(_small(make, *shape) for shape in shapes))


def adjoints(make: Make) -> Iterator[Sample]:
    for kind, gates in _GATES.items():
        widths = [gates * _HIDDEN] * 2 + [_HIDDEN] * 4
        *given, d_hiddens, d_cells = (_small(make, _STEPS, _BATCH, width) for width in widths)
        yield sample(kind, given, _small(make, gates * _HIDDEN, _HIDDEN), d_hiddens, d_cells)


def same_widths(resized: Sample) -> Sample | None:
    """These ops check no sizes, so a width of 1 would broadcast."""
    return resized if all(x.shape[-1] in (_HIDDEN, _GATES[resized.input] * _HIDDEN) for x in resized.tensors) else None
