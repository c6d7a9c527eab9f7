"""The WebGPU plug-in, used as anyone's provider library is."""

import contextlib

import onnx.parser
import onnxruntime_ep_webgpu as plugin
import pytest
import torch

from atenforge.conformance.devices.choice import DeviceChoice
from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.errors import DeviceError

MODEL = '<ir_version: 8, opset_import: ["" : 18]> g (float[2] x) => (float[2] y) { a = Neg(x) [last] y = Abs(a) }'


@pytest.fixture(autouse=True)
def on_the_software_driver(monkeypatch):
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")


@pytest.mark.parametrize(("options", "fallbacks"), [({}, []), ({"forceCpuNodeNames": "last"}, ["Abs"])])
def test_a_provider_is_loaded_from_its_library_with_its_options(options, fallbacks):
    choice = DeviceChoice(plugin.get_ep_name(), options, plugin.get_library_path())
    with contextlib.closing(DeviceProcess(choice)) as process:
        process.require_device()
        process.load(onnx.parser.parse_model(MODEL).SerializeToString())
        assert process.run([torch.tensor([1.0, -2.0])])[0].tolist() == [1.0, 2.0]
        assert process.fallbacks() == fallbacks


@pytest.mark.parametrize(
    ("name", "library", "words"),
    [
        ("OtherExecutionProvider", plugin.get_library_path(), "only for WebGpuExecutionProvider"),
        (plugin.get_ep_name(), "absent.so", "there is no library absent.so"),
    ],
)
def test_a_wrong_library_is_named(name, library, words):
    with pytest.raises(DeviceError, match=words):
        DeviceProcess(DeviceChoice(name, library=library)).require_device()
