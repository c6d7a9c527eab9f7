"""What can be tested of each device without its hardware."""

import onnxruntime
import pytest
import torch

import atenforge
from atenforge.conformance.devices import tensorrt
from atenforge.conformance.devices.choice import DeviceChoice
from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.harness.errors import DeviceError

X = torch.tensor([[-1.0, 2.0]] * 2)


@pytest.mark.parametrize(("device", "provider"), [("cuda", "CUDA"), ("tensorrt", "Tensorrt"), ("coreml", "CoreML")])
def test_an_absent_device_fails_at_once(device, provider):
    if f"{provider}ExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this build of onnxruntime may have the device")
    with pytest.raises(DeviceError, match=f"the device {device} is not available: .* no {provider}ExecutionProvider"):
        DeviceProcess(DeviceChoice(device)).require_device()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_an_absent_reference_device_fails_at_once():
    with pytest.raises(DeviceError, match="the reference device cuda is not available"), Harness(reference="cuda"):
        pass


def test_the_reference_evaluator_runs_a_model():
    process = DeviceProcess(DeviceChoice("reference"))
    process.require_device()
    process.load(atenforge.export(torch.nn.ReLU(), X.bfloat16(), runtime="onnx").model_proto.SerializeToString())
    torch.testing.assert_close(process.run([X.bfloat16()]), [X.bfloat16().relu()])
    process.close()


def test_tensorrt_gets_a_profile_s_shapes():
    profile = atenforge.Profile(min=[(1, 2), (2, 2)], opt=[(4, 2), (2, 2)], max=[(8, 2), (2, 2)])
    model = atenforge.export(lambda x, w: x @ w, (X, X), profile=profile).model_proto.SerializeToString()
    assert tensorrt.profile_options(model) == {
        "trt_profile_min_shapes": "x:1x2",
        "trt_profile_opt_shapes": "x:4x2",
        "trt_profile_max_shapes": "x:8x2",
    }
