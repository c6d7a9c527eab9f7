"""Plants each kind of fault in an op of its own, and checks that the harness reports it."""

import dataclasses
import os
import signal
import subprocess
import sys

import pytest
import torch

from atenforge.conformance import (
    OpCase,
    Sample,
    assert_conforms,
    onnxruntime_version,
    reference_device,
    sample,
    torch_version,
)
from atenforge.conformance.harness import audit
from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.judge import SampleJudge
from atenforge.conformance.spec.entries import Setting
from atenforge.conformance.spec.gates import Environment
from atenforge.conformance.spec.subjects import subjects
from atenforge.converters.output.reproduction import write_reproduction
from atenforge.ops import Like, UnsupportedError, lowers

PINS = Environment(torch="2.13.0", onnxruntime="1.32.0")
library = torch.library.Library("planted", "DEF")


def refuse(g, x):
    raise UnsupportedError("on purpose")


def spin(g, x):
    return g.loop(lambda i, y: [y * y], [x * 0], while_=lambda y: g.all(y == 0))[0]


# Each claims to be x + x.
LOWERINGS = {
    "right": lambda g, x: x + x,
    "wrong_value": lambda g, x: x + x + 1e-3,
    "wrong_dtype": lambda g, x: (x + x).to(torch.float64),
    "wrong_shape": lambda g, x: g.unsqueeze(x + x, 0),
    "ignores_input": lambda g, x: g.full(x.shape, 0, x.dtype),
    "bakes_size": lambda g, x: g.slice(x + x, 0, 0, 3),
    "misdeclares": lambda g, x: g.op.Identity(x + x, out=Like(x.dtype, [x.shape[0] * 2 - 3, 2])),
    "wants_fixed": lambda g, x: x + x if x.shape[0] > 2 else x,
    "refuses": refuse,
    "buggy": lambda g, x: x + undefined,  # noqa: F821
    "unloadable": lambda g, x: g.op.Relu(x, no_such_attribute=1),
    "unrunnable": lambda g, x: g.guard(x + x, g.any(x != x), "planted"),
    "hangs": spin,
    "unreached": lambda g, x: x + x,
}
for name, lowering in LOWERINGS.items():
    library.define(f"{name}(Tensor x) -> Tensor")
    library.impl(name, lambda x: x + x, "CompositeExplicitAutograd")
    lowers(f"planted::{name}")(lowering)


def matrices(make):
    yield sample(make(3, 2))


def case(name, **options):
    op = getattr(torch.ops.planted, name).default
    return OpCase(name, LOWERINGS[name], samples=matrices, op=op, dtypes=[torch.float32], **options)


@pytest.fixture(scope="module")
def process():
    process = DeviceProcess()
    yield process
    process.close()


@pytest.fixture
def run(process):
    def run(case, mode="static", process=process):
        setting = Setting("", torch.float32, mode, "cpu", PINS)
        (subject,) = subjects(case)
        return SampleJudge(process).run(subject, setting, *subject.samples(torch.float32, mode))

    return run


@pytest.mark.parametrize("mode", ["static", "dynamic", "export"])
def test_a_right_lowering_passes(run, mode):
    assert run(case("right"), mode).status == "passed"


@pytest.mark.parametrize(
    ("name", "mode", "stage", "words"),
    [
        ("wrong_value", "static", "mismatch", "largest error is 0.001"),
        ("wrong_value", "export", "mismatch", "6 of 6 elements"),
        ("wrong_dtype", "static", "convert", "float64[3, 2]), but PyTorch float32[3, 2]"),
        ("wrong_shape", "static", "convert", "float32[1, 3, 2]), but PyTorch float32[3, 2]"),
        ("ignores_input", "static", "mismatch", "elements differ"),
        ("bakes_size", "dynamic", "mismatch", "at the sizes"),
        ("misdeclares", "dynamic", "mismatch", "declares the shape [9, 2]"),
        ("wants_fixed", "dynamic", "convert", "dim 0 of input_0"),
        ("refuses", "static", "convert", "on purpose"),
        ("unloadable", "static", "load", "no_such_attribute"),
        ("unrunnable", "static", "run", "planted"),
    ],
)
def test_a_fault_fails_at_its_stage(run, name, mode, stage, words):
    outcome = run(case(name), mode)
    assert (outcome.status, outcome.stage) == ("failed", stage)
    assert words in outcome.message


def test_a_user_s_own_test_passes_and_fails():
    assert_conforms(case("right"))
    with pytest.raises(AssertionError, match=r"bakes_size\(float32\[3, 2\]\) in float32, dynamic sample 0"):
        assert_conforms(case("bakes_size"))


def test_a_case_may_allow_fixed_dims(run):
    assert run(case("wants_fixed", fixed_dims="it branches on the size"), "dynamic").status == "passed"


def test_an_xfail_holds_only_at_its_stage(run):
    assert run(case("refuses").xfail(stage="convert", reason="known")).status == "xfailed"
    outcome = run(case("refuses").xfail(stage="mismatch", reason="known"))
    assert outcome.status == "failed"
    assert "expected to fail at mismatch (known), but it failed at convert" in outcome.message


def test_an_unexpected_pass_fails(run):
    outcome = run(case("right").xfail(stage="load", reason="known"))
    assert outcome.status == "failed"
    assert "but it passed" in outcome.message


def test_an_xfail_does_not_excuse_a_bug_in_the_lowering(run):
    assert run(case("buggy").xfail(stage="convert", reason="known")).status == "failed"


@pytest.mark.parametrize(
    "scope",
    [
        {"dtypes": [torch.int8]},
        {"mode": "export"},
        {"device": "cuda"},
        {"variant": "other"},
        {"matcher": lambda sample: sample.input.ndim == 1},
        {"enabled_if": onnxruntime_version < "1.21"},
        {"enabled_if": reference_device == "cuda"},
        {"enabled_if": (torch_version >= "2.9") & (torch_version < "2.13")},
    ],
)
def test_an_entry_has_no_effect_outside_its_scope(run, scope):
    assert run(case("refuses").xfail(stage="convert", reason="known", **scope)).status == "failed"


def test_a_skip_runs_nothing_and_a_tolerance_applies(run):
    assert run(case("buggy").skip(reason="can't be run")).status == "skipped"
    assert run(case("wrong_value").tolerance({torch.float32: (0, 2e-3)}, reason="planted")).status == "passed"
    assert run(case("wrong_value").judged_in_float64(dtypes=[torch.float32], reason="planted")).status == "failed"


def test_an_entry_needs_a_reason():
    with pytest.raises(ValueError, match="needs a reason"):
        case("right").skip(reason=" ")


def test_a_comparison_replaces_equality_but_not_the_types(run):
    assert run(case("wrong_value", nondeterministic=True)).status == "passed"
    assert run(case("wrong_value", shape_only=[0])).status == "passed"
    assert run(case("wrong_shape", nondeterministic=True)).status == "failed"

    def is_halved(results):
        results.assert_close(results.actual[0], results.sample.input / 2)

    assert run(case("right", comparison=is_halved)).stage == "mismatch"


def test_a_hang_fails_that_sample_alone(run):
    impatient = DeviceProcess()
    assert run(case("right"), process=impatient).status == "passed"
    impatient.timeout = 1
    outcome = run(case("hangs"), process=impatient)
    assert (outcome.stage, "hung" in outcome.message) == ("crash", True)
    impatient.timeout = 120
    assert run(case("right"), process=impatient).status == "passed"
    impatient.close()


def test_a_crash_fails_that_sample_alone(run):
    class Crashing(DeviceProcess):
        crashes = 1

        def run(self, inputs):
            if self.crashes:
                self.crashes -= 1
                os.kill(self._worker[0].pid, signal.SIGSEGV)
            return super().run(inputs)

    crashing = Crashing()
    outcome = run(case("right"), process=crashing)
    assert (outcome.stage, "SIGSEGV" in outcome.message) == ("crash", True)
    assert run(case("right"), process=crashing).status == "passed"
    crashing.close()


def test_an_entry_that_matches_no_sample_is_reported():
    entries = case("right").skip(reason="idle", matcher=lambda sample: sample.input.ndim == 5).skip(reason="used")
    assert audit.idle_entries(entries, "cpu", PINS) == ["idle"]


def test_a_gate_that_holds_on_no_pin_is_stale():
    pins = [Environment(torch, ort) for torch in ("2.9.1", "2.13.0") for ort in ("1.20.1", "1.32.0")]
    gated = case("right", enabled_if=torch_version >= "2.13")
    for gate in (onnxruntime_version < "1.21", onnxruntime_version < "1.20", torch_version < "2.10"):
        gated.skip(reason="gated", enabled_if=gate)
    assert audit.stale_gates(gated, pins) == ["onnxruntime < 1.20", "torch < 2.10"]
    assert audit.stale_gates(case("right", enabled_if=torch_version >= "3"), pins) == ["torch >= 3"]


def test_the_reference_device_gives_the_answer(process, monkeypatch):
    monkeypatch.setattr(Sample, "on", lambda given, device: given.map_tensors(lambda x: x + (device == "cuda")))
    setting = Setting("", torch.float32, "static", "cpu", dataclasses.replace(PINS, reference="cuda"))
    given = sample(torch.ones(3, 2))
    assert "2.0 instead of 4.0" in SampleJudge(process).run(subjects(case("right"))[0], setting, given).message
    gated = case("right").xfail(stage="mismatch", reason="differs", enabled_if=reference_device == "cuda")
    assert SampleJudge(process).run(subjects(gated)[0], setting, given).status == "xfailed"


def test_a_sample_moves_to_the_reference_device():
    moved = sample([torch.ones(2)], 3, weight=torch.ones(2), device="cpu").on("meta")
    assert [x.device.type for x in moved.tensors] + [moved.kwargs["device"]] == ["meta"] * 3


def test_a_lowering_that_no_sample_reaches_is_reported():
    claiming = OpCase("claims", LOWERINGS["unreached"], samples=matrices, op=torch.ops.planted.right.default)
    gaps = audit.coverage_gaps(__name__, [claiming])
    assert "no sample reaches planted::unreached" in gaps
    assert "no sample of claims reaches <lambda>" in gaps
    assert "no sample reaches planted::right" not in gaps


@pytest.mark.parametrize(("shift", "status"), [(0, 1), (1e-3, 0)])
def test_the_reproduction_stands_alone(run, tmp_path, shift, status):
    outcome = run(case("wrong_value"))
    expected = [outcome.failing.expected[0] + shift]
    write_reproduction(tmp_path, outcome.trial.model, outcome.failing.sample.tensors, expected)
    result = subprocess.run([sys.executable, tmp_path / "reproduce.py"], capture_output=True, text=True)
    assert (result.returncode, "DIFFERS" in result.stdout) == (status, bool(status)), result.stderr
