"""Python's loops and comprehensions, over sizes and values."""

import itertools

import pytest
import torch
from torch import nn

import atenforge
from atenforge.converters.errors import UnsupportedModelError
from atenforge.converters.frontends.eager.tests.matching import assert_matches, matrices, op_types

MODELS = []
LAYERS = nn.ModuleList(nn.Linear(4, 4) for _ in range(4))


def model(function):
    MODELS.append(function)
    return function


@model
def recurrence(x):
    state, states = x.new_zeros(4), []
    for t in range(x.shape[0]):
        state = LAYERS[0](state + x[t]).tanh()
        states.append(state)
    return torch.stack(states), state


@model
def appends_and_writes(x):
    total, totals = x.new_zeros(4), []
    for row in x:
        total.add_(row)
        totals.append(total * 2)
    return torch.stack(totals)


@model
def backwards_with_a_step(x):
    total = 0
    for i in reversed(range(0, len(x), 2)):
        total = total * 0.5 + x[i].sum()
    return total


@model
def zipped_rows(x):
    out = torch.zeros_like(x)
    for i, (row, weight) in enumerate(zip(x, x[:, 0].tolist(), strict=True), 1):
        out[i - 1] = row * weight + i
    return out


@model
def starts_as_none(x):
    best = None
    for row in x:
        if best is None or row.sum() > best.sum():
            best = row
    return best


@model
def first_pass_differs(x):
    for i in range(len(x)):
        y = x[i] if i == 0 else y * 0.5 + x[i]  # noqa: F821
    return y


@model
def until_small(x):
    steps = 0
    while x.abs().max() > 0.3:
        x, steps = x / 2, steps + 1
    return x, steps


@model
def endless_with_exits(x):
    i, total = -1, x.new_zeros(4)
    while True:
        i += 1
        if i >= len(x):
            break
        if x[i, 0] < 0:
            continue
        total += x[i]
        if total.sum() > 20:
            return -total
    return total


@model
def with_else(x):
    for row in x:
        if row.sum() > 2:
            break
    else:
        row = x.mean(0)
    return row


@model
def counting(x):
    for step in itertools.count(1):
        if (x / step).abs().max() < 2:
            break
    return x * step


@model
def early_exit_from_layers(x):
    for layer in LAYERS:
        x = layer(x)
        if x.max() > 1:
            break
    return x


@model
def a_depth_from_data(x):
    for depth, layer in enumerate(LAYERS[: (x > 0).sum() % 5 - 1]):
        x = layer(x) + depth
    return x


@model
def nested_triangle(x):
    scores = x.new_zeros(len(x), len(x))
    for i in range(len(x)):
        for j in range(i + 1):
            scores[i, j] = x[i] @ x[j]
    return scores


@model
def growing_tensor(x):
    tokens = x[:1]
    while len(tokens) < 2 * len(x) and tokens[-1].sum() > -1:
        tokens = torch.cat([tokens, LAYERS[1](tokens[-1:])])
    return tokens


@model
def shrinking_tensor(x):
    kept, order = [], x[:, 0].argsort()
    while order.numel() > 0:
        kept.append(order[0].item())
        order = order[1:][(x[order[1:], 1] - x[order[0], 1]).abs() > 0.5]
    return torch.tensor(kept)


@model
def halving(x):
    while x.shape[0] > 1:
        half = x.shape[0] // 2
        x = x[:half] + x[-half:]
    return x


@model
def comprehensions(x):
    prefixes = torch.cat([x[: i + 1] for i in range(len(x))])
    chosen = [row * 2 for row in x if row[0] > 0]
    return prefixes, torch.stack([x[0], *chosen]), sum(row.max() for row in x), len(chosen)


@model
def chunks(x):
    return torch.cat([piece.softmax(0).T for piece in x.split(3)], dim=1)


@model
def windows(x):
    return torch.cat([x[start : start + 3].mean(0, keepdim=True) for start in range(0, len(x), 3)])


@model
def looking_back(x):
    history = [x[0]]
    for row in x[1:]:
        history.append(history[-1] * 0.5 + row)
    return torch.stack(history[::-1], dim=1)


@model
def rows_as_numbers(x):
    total = 0.0
    for a, b, c, d in x.tolist():
        total += a * d if b > c else 1
    return torch.tensor(total)


@model
def buckets(x):
    counts, sums = [0, 0, 0, 0], [x.new_zeros(4) for _ in range(4)]
    for row in x:
        counts[int(row.argmax())] += 1
        sums[row.argmin()] = sums[row.argmin()] + row
    return torch.tensor(counts), torch.stack(sums)


@model
def dict_of_lists(x):
    found = {"low": [], "high": []}
    for row in x:
        found["low"].append(row.min())
        found["high"].append(row.max())
    return {key: torch.stack(values) for key, values in found.items()}


@model
def experts_that_were_chosen(x):
    choice, out = x.argmax(1), torch.zeros_like(x)
    for expert in choice.unique().tolist():
        rows = (choice == expert).nonzero()[:, 0]
        out.index_add_(0, rows, LAYERS[expert](x[rows]))
    return out


@model
def a_count_from_data(x):
    for _ in range(int((x > 0).sum()) % 5):
        x = x.roll(1, 1) + 1
    return x


@model
def padded_sequences(x):
    return nn.utils.rnn.pad_sequence([x[: i + 1] for i in range(len(x))], batch_first=True)


@model
def other_joins(x):
    return torch.vstack([row * 2 for row in x]), torch.hstack([row[:2] for row in x])


@model
def best_by_a_key(x):
    return x[max(range(len(x)), key=lambda i: x[i].sum())], min(x[0], x[-1], key=lambda row: row[1])


@model
def extremes_of_lists(x):
    counts = (x > 0).sum(1).tolist()
    return max(counts), min(x[:, 0].tolist()), max((n for n in counts if n > 2), default=-1), sorted(counts)[0]


@pytest.mark.parametrize("function", MODELS)
@pytest.mark.parametrize("first", [0, 6])
def test_every_number_of_passes_matches(function, first):
    assert_matches(function, matrices()[first:] + matrices()[:first])


@pytest.mark.parametrize("rows", [(0, 3), (3, 0)])
def test_a_loop_may_not_run_at_all(rows):
    assert_matches(zipped_rows, matrices(rows))


@pytest.mark.parametrize("function", [recurrence, appends_and_writes])
def test_a_loop_that_appends_copies_no_earlier_items(function):
    (body,) = assert_matches(function).model.graph.subgraphs()
    assert "Concat" not in [node.op_type for node in body]


def test_a_list_of_one_tensor_that_each_pass_changes_is_refused():
    def model(x):
        total, totals = x.new_zeros(4), []
        for row in x[x[:, 0] > 0]:
            totals.append(total.add_(row))
        return torch.stack(totals)

    with pytest.raises(UnsupportedModelError, match="clone it before changing it"):
        atenforge.export(model, torch.ones(3, 4))


def test_a_loop_of_a_fixed_length_is_unrolled():
    def fixed(x):
        for column in range(x.shape[1]):
            x = x + x[:, column : column + 1]
        return x

    assert "Loop" not in op_types(assert_matches(fixed))


def test_a_loop_that_cannot_be_rolled_is_refused_with_its_line():
    def grouped(x):
        for row in x[x[:, 0] > 0]:
            x = x + len(set(row.long().tolist()))
        return x

    with pytest.raises(UnsupportedModelError, match=r"at loops_test.py:\d+: x = x \+ len\(set"):
        atenforge.export(grouped, torch.ones(3, 4))
