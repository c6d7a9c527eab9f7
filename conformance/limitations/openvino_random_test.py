"""On OpenVINO the draws are the runtime's own. They must still be independent, between nodes and between runs."""

import pytest
import torch

from atenforge import export
from atenforge.conformance.devices.choice import DeviceChoice
from atenforge.conformance.harness.device_process import DeviceProcess

DRAWS = 20_000
WIDE = 2**31 - 1


@pytest.fixture(scope="module")
def process():
    process = DeviceProcess(DeviceChoice("openvino"))
    yield process
    process.close()


def two_runs(process, function, axes):
    x = torch.zeros(DRAWS)
    program = export(function, (x,), dynamic_shapes=(axes,), runtime="openvino")
    process.load(program.model_proto.SerializeToString())
    return torch.stack([*process.run([x]), *process.run([x])])


@pytest.mark.parametrize("axes", [{}, {0: "n"}], ids=["fixed", "dynamic"])
def test_nodes_and_runs_are_uncorrelated(process, axes):
    draws = two_runs(process, lambda x: [torch.rand_like(x) for _ in range(3)], axes)
    # Seven standard deviations.
    assert (torch.corrcoef(draws) - torch.eye(6)).abs().max() < 7 / DRAWS**0.5


@pytest.mark.parametrize("axes", [{}, {0: "n"}], ids=["fixed", "dynamic"])
def test_every_bit_of_a_wide_integer_is_random(process, axes):
    draws = two_runs(process, lambda x: [torch.randint(5, WIDE, x.shape)], axes).flatten()
    assert draws.min() >= 5
    assert draws.max() < WIDE
    shares = ((draws[:, None] >> torch.arange(31)) & 1).double().mean(0)
    assert (shares - 0.5).abs().max() < 3.5 / len(draws) ** 0.5
