"""The devices `cuda` and `tensorrt`, with stand-ins for ONNX Runtime's sessions and for NVIDIA's libraries."""

import os
import shutil
import sys
import types
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch

from atenforge import Profile
from atenforge.conformance.devices import cuda, cuda_libraries, placement, tensorrt
from atenforge.conformance.devices.coreml import CoreMl
from atenforge.conformance.devices.tensorrt_profiles import ranges_of
from atenforge.conformance.exporting import export
from atenforge.conformance.harness.dynamic import dynamic_trial
from atenforge.conformance.harness.eager import Answered
from atenforge.conformance.harness.trials import Exporter
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Sample
from atenforge.ops.runtimes.choice import parse_target

TENSORRT = "TensorrtExecutionProvider"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF files")


def joined(a, b):
    return torch.cat([a, b]).relu().reshape(1, -1, 2).tanh().neg()


def with_profile(function=joined):
    profile = Profile(min=[(1, 4), (2, 4)], opt=[(3, 4), (5, 4)], max=[(8, 4), (9, 4)])
    return export(function, (torch.ones(3, 4), torch.ones(5, 4)), runtime="tensorrt", profile=profile).model_proto


def range_after(model, op):
    return ranges_of(model)[next(node for node in model.graph.node if node.op_type == op).output[0]]


@pytest.fixture
def sessions(monkeypatch):
    """Each session that is made. It gives a Relu to TensorRT and a Tanh to CUDA, and may want a missing profile."""
    made = []

    class Session:
        lacks_a_profile = False

        def __init__(self, model, options, providers, **_):
            made.append(self)
            self.providers, self._nodes = dict(providers), onnx.load_from_string(model).graph.node
            if self.lacks_a_profile and "trt_profile_min_shapes" in self.providers[TENSORRT]:
                raise RuntimeError("Following input(s) has no associated shape profiles provided: NonZero_3")

        def disable_fallback(self):
            pass

        def get_providers(self):
            return list(self.providers)

        def get_provider_graph_assignment_info(self):
            for node in self._nodes:
                nodes = [types.SimpleNamespace(name=node.name, op_type=node.op_type)]
                yield types.SimpleNamespace(
                    ep_name=cuda.CUDA if node.op_type == "Tanh" else TENSORRT, get_nodes=nodes.copy
                )

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, cuda.CUDA])
    monkeypatch.setattr(placement, "_TELLS_ASSIGNMENTS", True)
    monkeypatch.setattr(cuda, "preload", lambda *_, **__: made.append(os.environ["NVIDIA_TF32_OVERRIDE"]) or {})
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    return made


def test_each_device_asks_for_its_own_target():
    devices = [parse_target(kind.runtime).device for kind in (cuda.Cuda, tensorrt.TensorRt, CoreMl)]
    assert devices == ["cuda", "tensorrt", "coreml"]


def test_tf32_is_off_before_the_libraries_load(sessions):
    tensorrt.TensorRt({}).load(with_profile().SerializeToString())
    assert sessions[0] == "0"
    assert sessions[1].providers[cuda.CUDA] == {"use_tf32": "0"}


def test_a_node_that_cuda_runs_is_tensorrt_s_fallback(sessions):
    device = tensorrt.TensorRt({})
    for function, fallbacks in ((joined, {"Tanh"}), (lambda a, b: torch.cat([a, b]).relu(), set())):
        device.load(with_profile(function).SerializeToString())
        assert device.fallbacks() == fallbacks


def test_a_profile_that_can_t_cover_a_subgraph_is_left_out(sessions):
    device = tensorrt.TensorRt({"trt_builder_optimization_level": "0"})
    onnxruntime.InferenceSession.lacks_a_profile = True
    device.load(with_profile().SerializeToString())
    assert "a:1x4" in sessions[1].providers[TENSORRT]["trt_profile_min_shapes"].split(",")
    assert sessions[2].providers[TENSORRT] == {"trt_builder_optimization_level": "0"}


def test_inner_values_get_ranges():
    model = with_profile()
    assert range_after(model, "Relu") == {"min": [3, 4], "opt": [8, 4], "max": [17, 4]}
    assert range_after(model, "Tanh") == {"min": [1, 6, 2], "opt": [1, 16, 2], "max": [1, 34, 2]}
    # A value that holds sizes has the range of its elements.
    model = with_profile(lambda a, b: torch.arange(a.shape[0] * b.shape[0]))
    (limit,) = (node.input[1] for node in model.graph.node if node.op_type == "Range")
    assert ranges_of(model)[limit] == {"min": [2], "opt": [15], "max": [72]}


def test_a_size_that_falls_with_a_dim_gets_its_whole_range():
    model = with_profile(lambda a, b: torch.cat([b, b.new_ones(8, 4)])[a.shape[0] :].relu().tanh())
    assert range_after(model, "Relu") == {"min": [2, 4], "opt": [10, 4], "max": [16, 4]}


def test_a_dynamic_value_never_gets_its_elements_for_a_shape():
    def checked(a, b):
        torch._check(a.shape[0] < 100)
        return a.relu()

    model = with_profile(checked)
    checks = {node.output[0] for node in model.graph.node if node.name.startswith("Check failed")}
    assert checks and checks.isdisjoint(ranges_of(model))


def dynamic(runtime):
    def function(x, length):
        return torch.narrow(x, 1, 0, length).relu().tanh()

    example = Answered.of(function, Sample(torch.ones(3, 5), (2,), {}))
    return dynamic_trial(Exporter({"runtime": runtime}), function, example, OpCase("narrow", fixed_dims=""))


def test_dynamic_mode_gives_tensorrt_the_profile_of_its_runs():
    trial = dynamic("tensorrt")
    ranges = ranges_of(onnx.load_from_string(trial.model))
    sizes = torch.tensor([run.sample.tensors[0].shape for run in trial.runs])
    assert len(sizes) > 3
    assert ranges["input_0"] == {"min": sizes.amin(0).tolist(), "opt": [3, 5], "max": sizes.amax(0).tolist()}
    assert ranges["scalar_1"] == {"min": [2], "opt": [2], "max": [2]}
    assert not onnx.load_from_string(dynamic("onnxruntime").model).metadata_props


@on_linux
def test_the_libraries_that_one_links_to_are_read(monkeypatch):
    monkeypatch.setattr(cuda_libraries, "_NVIDIA_PREFIXES", ("libc.", "libc10."))
    library = Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"
    assert sorted(cuda_libraries.linked_by(library)) == ["libc.so.6", "libc10.so"]


@on_linux
def test_a_wheel_s_library_is_found_and_a_missing_one_is_named(tmp_path, monkeypatch):
    for folder, name in (("tensorrt_libs", "libnvfirst.so.1"), ("nvidia/cu13/lib", "libcusecond.so.1")):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(
            Path(onnxruntime.__file__).parent / "capi/libonnxruntime_providers_shared.so", tmp_path / folder / name
        )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RuntimeError, match=r"^libraries are missing: libnvabsent\.so\.1; libcuabsent\.so\.2$"):
        cuda_libraries.load_libraries(["libnvfirst.so.1", "libnvabsent.so.1", "libcusecond.so.1", "libcuabsent.so.2"])
