import pytest
import torch

from atenforge.conformance.exporting import export


def test_segments_that_reach_past_the_data_fail_the_run() -> None:
    def model(x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        return torch.segment_reduce(x, "sum", lengths=lengths, unsafe=True)

    program = export(model, (torch.ones(4), torch.tensor([1, 3])))
    assert program(torch.ones(4), torch.tensor([2, 2]))[0].tolist() == [2, 2]
    with pytest.raises(Exception, match="reach past the data"):
        program(torch.ones(4), torch.tensor([2, 3]))
