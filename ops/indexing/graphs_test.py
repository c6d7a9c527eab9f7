"""The everyday forms of indexing must stay cheap, and right at any size."""

from __future__ import annotations

import pytest
import torch

from atenforge.conformance.exporting import export

_AUTO = torch.export.Dim.AUTO


def _operators(model: torch.nn.Module, *args: torch.Tensor) -> list[str]:
    return [node.op_type for node in export(model, args).model_proto.graph.node]


def test_a_scalar_written_through_a_mask_is_one_where() -> None:
    class Masked(torch.nn.Module):
        def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            x = x.clone()
            x[mask] = 2.5
            return x

    assert _operators(Masked(), torch.rand(3, 4), torch.rand(3, 4) > 0.5) == ["Where"]


def test_one_index_is_one_gather() -> None:
    class Columns(torch.nn.Module):
        def forward(self, x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
            return x[:, index]

    assert _operators(Columns(), torch.rand(3, 4), torch.tensor([[0, -1], [2, 2]])) == ["Gather"]


def test_rows_chosen_by_one_mask_line_up_at_any_size() -> None:
    class Copied(torch.nn.Module):
        def forward(self, x: torch.Tensor, y: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, ...]:
            x = x.clone()
            x[mask] = y[mask]
            return x, y[mask], torch.cat([x[~mask], y[mask]])

    args = (torch.rand(4, 3), torch.rand(4, 3), torch.tensor([True, False, True, True]))
    program = export(Copied(), args, dynamic_shapes=[{0: _AUTO}] * 3)
    for mask in ([False] * 5, [True] * 2, [False, True, False], [True], []):
        args = (torch.rand(len(mask), 3), torch.rand(len(mask), 3), torch.tensor(mask, dtype=torch.bool))
        torch.testing.assert_close(program(*args), Copied()(*args))


def test_accumulating_avoids_scatter_nd() -> None:
    """On several threads, ONNX Runtime's ScatterND loses updates of a repeated index."""

    class Counts(torch.nn.Module):
        def forward(self, x: torch.Tensor, index: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return x.index_put((index,), values, True), x.index_put((index, index), values[:, 0], True)

    operators = _operators(Counts(), torch.rand(3, 4), torch.tensor([1, 1]), torch.rand(2, 4))
    assert [op for op in operators if op.startswith("Scatter")] == ["ScatterElements"] * 2


@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
@pytest.mark.parametrize("width", [4, 3], ids=["whole_rows", "part_of_each_row"])
def test_reducing_through_an_expanded_index(width: int, reduce: str, include_self: bool) -> None:
    def pooled(x: torch.Tensor, index: torch.Tensor, messages: torch.Tensor) -> torch.Tensor:
        return x.scatter_reduce(0, index[:, None].expand(-1, width), messages, reduce, include_self=include_self)

    args = (torch.randn(5, 4), torch.tensor([3, 0, 3, 3, 1, 0]), torch.randn(6, 4))
    torch.testing.assert_close(export(pooled, args)(*args)[0], pooled(*args))
