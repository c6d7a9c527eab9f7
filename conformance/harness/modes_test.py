"""Plants faults that only one mode, or only the capture, can show, and checks what the results say of each sample."""

import types

import onnx
import pytest
import torch

import atenforge
from atenforge.conformance import OpCase, sample
from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.harness.trials import Exporter, input_name, on_tensors
from atenforge.conformance.results_file import BY_FLOAT64, FIXED_DIMS, NARROWED
from atenforge.conformance.spec.subjects import Subject, subjects
from atenforge.ops import UnsupportedError, lowers

library = torch.library.Library("moded", "DEF")


def define(name, eager, lowering, schema="(Tensor x) -> Tensor"):
    library.define(name + schema)
    library.impl(name, eager, "CompositeExplicitAutograd")
    lowers(f"moded::{name}")(lowering)
    return getattr(torch.ops.moded, name).default


def doubled_matrix(x):
    if x.ndim != 2:
        raise RuntimeError("it takes a matrix")
    return x + x


def refusing(g, x):
    if x.rank != 2:
        raise UnsupportedError("it takes a matrix")
    return x + x


def remembering(g, x):
    """Right for the first call in a file."""
    return g.graph.memo.setdefault("planted", x + x)


@pytest.fixture(scope="module")
def rows():
    with Harness() as harness:

        def rows(subject, mode):
            harness.modes = [mode]
            return [result.row for result in harness.run("", subject, torch.float32)]

        yield rows


def own(op, samples=lambda make: [sample(make(3, 2))], **options):
    return subjects(OpCase("planted", samples=samples, op=op, dtypes=[torch.float32], **options))[0]


def with_opinfo(op, case=None):
    """It takes matrices, and rejects a vector."""
    info = types.SimpleNamespace(
        op=op,
        variant_test_name="",
        supports_out=True,
        supported_dtypes=lambda device: [torch.float32],
        sample_inputs_func=lambda *_: [sample(torch.randn(3, 2))],
        error_inputs_func=lambda *_: [types.SimpleNamespace(sample_input=sample(torch.ones(3)))],
    )
    return Subject(case or OpCase("planted"), "planted", info)


def outcomes(rows):
    return [(row.outcome, row.stage) for row in rows]


@pytest.mark.parametrize(
    ("name", "lowering", "outcome"),
    [
        ("refuses", refusing, ("passed", None)),
        ("stops", lambda g, x: g.guard(x + x, g.any(x != x) | (x.rank == 2), "a matrix"), ("passed", None)),
        ("answers", lambda g, x: x + x, ("failed", "mismatch")),
        ("unloadable", lambda g, x: g.op.Relu(x, no_such_attribute=1), ("failed", "load")),
    ],
)
def test_a_rejected_call_may_get_no_answer(rows, name, lowering, outcome):
    assert outcomes(rows(with_opinfo(define(name, doubled_matrix, lowering)), "errors")) == [outcome]


def test_only_an_entry_that_names_the_errors_mode_covers_it(rows):
    op = define("listed", doubled_matrix, lambda g, x: x + x)
    for mode, outcome in ((None, "failed"), ("errors", "xfailed")):
        case = OpCase("planted").xfail(stage="mismatch", mode=mode, reason="known")
        assert outcomes(rows(with_opinfo(op, case), "errors")) == [(outcome, "mismatch")]


def test_export_must_raise_in_pytorch_s_words(rows):
    def reworded(x):
        message = "something else" if torch.compiler.is_compiling() else "it takes a matrix"
        raise RuntimeError(message)

    assert outcomes(rows(with_opinfo(reworded), "errors")) == [("failed", "convert")]


def test_an_error_in_the_capture_fails_and_no_xfail_excuses_it(rows):
    def raises_when_exported(x):
        assert not torch.compiler.is_compiling()
        return x + x

    subject = with_opinfo(raises_when_exported, OpCase("planted").xfail(stage="convert", reason="known"))
    assert outcomes(rows(subject, "static")) == [("failed", "convert")]


def test_only_what_pytorch_rejects_is_inapplicable(rows):
    assert outcomes(rows(with_opinfo(lambda x: x @ x), "static")) == [("inapplicable", None)]
    assert outcomes(rows(with_opinfo(lambda x: torch.from_numpy(x.numpy())), "static")) == [("failed", "convert")]


def test_a_lowering_that_fails_on_constants_is_not_left_to_pytorch(rows):
    op = define("of_constant", lambda x: x + x, refusing)
    assert outcomes(rows(own(lambda x: x + op(torch.ones(2))), "static")) == [("failed", "convert")]


def test_seeding_does_not_make_a_draw_a_constant():
    def seeded(x):
        torch.manual_seed(42)
        return torch.rand(3, 2)

    assert b"RandomUniform" in Exporter().export(seeded, sample(torch.ones(1))).model


def test_an_op_that_depends_on_strides_fails_only_when_strided(rows):
    op = define("by_strides", lambda x: x + x.is_contiguous(), lambda g, x: x + 1)
    assert outcomes(rows(with_opinfo(op), "static")) == [("passed", None)]
    assert outcomes(rows(with_opinfo(op), "strided")) == [("failed", "mismatch")]


def test_out_must_be_written(rows):
    def forgetful(x, out=None):
        return torch.neg(x, out=None if torch.compiler.is_compiling() else out)

    assert outcomes(rows(with_opinfo(torch.neg), "out")) == [("passed", None)]
    assert outcomes(rows(with_opinfo(forgetful), "out")) == [("failed", "mismatch")]


def test_python_that_fixes_a_size_fails_unless_the_case_allows_it(rows):
    def fixes(x):
        return x * len(str(int(x.shape[0].__index__())))

    assert outcomes(rows(own(fixes), "dynamic")) == [("failed", "convert")]
    assert [row.message for row in rows(own(fixes, fixed_dims="planted"), "dynamic")] == [FIXED_DIMS]


def test_a_check_that_stops_other_sizes_fails_unless_the_case_allows_it(rows):
    op = define("narrow", lambda x: x + x, lambda g, x: g.guard(x + x, x.shape[0] == 3, "planted"))
    assert outcomes(rows(own(op), "dynamic")) == [("failed", "run")]
    assert [row.message for row in rows(own(op, fixed_dims="planted"), "dynamic")] == [NARROWED]


def test_a_pass_against_float64_is_marked(rows):
    op = define("inexact", lambda x: x + x + 1e-3 * (x.dtype == torch.float32), lambda g, x: x + x)
    case = OpCase("planted").judged_in_float64(dtypes=[torch.float32], reason="planted")
    assert [(row.outcome, row.message) for row in rows(with_opinfo(op, case), "static")] == [("passed", BY_FLOAT64)]


def test_empty_results_do_not_use_up_the_share(rows):
    subject = own(torch.neg, lambda make: [sample(make(0 if number % 2 else 2)) for number in range(60)])
    assert sum(row.sample % 2 == 0 for row in rows(subject, "static")) == 16


def test_samples_in_one_file_keep_their_own_outcomes_and_ops(rows):
    op = define("wrong_for_vectors", lambda x: x + x, lambda g, x: x + x + (x.rank == 1))
    three = own(op, lambda make: [sample(make(2, 2)), sample(make(2)), sample(make(3, 2))])
    assert {row.sample: row.outcome for row in rows(three, "static")} == {0: "passed", 1: "failed", 2: "passed"}
    two = own(lambda x: x.neg() if x.ndim else x.abs(), lambda make: [sample(make(2)), sample(make())])
    assert {row.sample: row.overloads for row in rows(two, "static")} == {
        0: ["aten.neg.default"],
        1: ["aten.abs.default"],
    }


def test_a_fault_that_shows_only_among_other_samples_fails(rows):
    subject = own(define("remembers", lambda x: x + x, remembering), lambda make: [sample(make(2)), sample(make(2))])
    assert outcomes(rows(subject, "static")) == [("passed", None), ("failed", "mismatch")]


def test_the_harness_s_file_is_the_public_export_s():
    def function(x):
        return (x * torch.arange(2)).softmax(0).sum(0)

    given, axes = sample(torch.ones(3, 2)), {input_name(0): {0: "rows"}}
    public = atenforge.export(on_tensors(function, given), (given.input,), input_names=[*axes], dynamic_axes=axes)
    for exporter in (Exporter(), Exporter(as_saved=True)):
        ours = onnx.load_from_string(exporter.export(function, given, [*axes.values()]).model)
        for part in ("node", "input", "initializer"):
            assert [*getattr(ours.graph, part)] == [*getattr(public.model_proto.graph, part)]
