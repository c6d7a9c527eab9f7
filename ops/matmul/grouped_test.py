"""The grouped product as a mixture-of-experts layer of transformers puts it in a captured graph."""

import pytest
import torch

from atenforge.conformance.exporting import export


@torch.library.custom_op("transformers::grouped_mm_fallback", mutates_args=())
def grouped_mm_fallback(input: torch.Tensor, weight: torch.Tensor, offs: torch.Tensor) -> torch.Tensor:
    """Has the name and the schema of transformers' op. A row past the last group has no expert, and gives zeros."""
    experts = torch.searchsorted(offs, torch.arange(len(input)), right=True)
    return torch.einsum("ti,tio->to", input, torch.cat([weight, torch.zeros_like(weight[:1])])[experts])


grouped_mm_fallback.register_fake(lambda input, weight, offs: input.new_empty(input.shape[0], weight.shape[2]))


class Experts(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(4, 6, 5), requires_grad=False)

    def forward(self, tokens, ends):
        return grouped_mm_fallback(tokens, self.weight.transpose(-2, -1), offs=ends)


@pytest.mark.parametrize(("count", "ends"), [(9, [2, 2, 8, 9]), (1, [0, 0, 0, 1]), (7, [1, 3, 4, 5]), (0, [0] * 4)])
def test_one_file_serves_any_routing(count, ends):
    model = Experts()
    example = (torch.randn(8, 5), torch.tensor([2, 4, 6, 8], dtype=torch.int32))
    program = export(model, example, dynamic_shapes=({0: "tokens"}, None))
    inputs = (torch.randn(count, 5), torch.tensor(ends, dtype=torch.int32))
    torch.testing.assert_close(program(*inputs)[0], model(*inputs))
