"""check, verify, lowers and translation_table."""

import json
import re
import subprocess
import sys

import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import atenforge
from atenforge.ops import INT_TO_FLOAT, Builder, Tensor, aten
from atenforge.ops.core import folding, registry
from atenforge.ops.runtimes.choice import parse_target

X = torch.linspace(-2, 2, 12).reshape(3, 4)


@torch.library.custom_op("tools_test::shrink", mutates_args=())
def shrink(x: torch.Tensor, by: float = 2.0) -> torch.Tensor:
    return x / by


shrink.register_fake(lambda x, by=2.0: x / by)


@pytest.fixture(autouse=True)
def own_lowerings_only():
    before = dict(registry.lowerings())
    yield
    registry._LOWERINGS.clear()
    registry._LOWERINGS.update(before)


class Block(nn.Module):
    def forward(self, x):
        y = x.sin() * (torch.arange(4.0) + 1)
        z = y.relu()
        return z.cumsum(1)


class Shrinking(nn.Module):
    def forward(self, x):
        return shrink(x)


def test_check_lists_ops_and_dtypes_with_their_places():
    class Model(nn.Sequential):
        def forward(self, x):
            return super().forward(x).to(torch.float8_e8m0fnu)

    model = Model(Shrinking(), Shrinking())
    report = atenforge.check(model, X)
    assert not report.ok
    assert "tools_test.shrink.default: no lowering (2 calls)" in str(report)
    assert "in 0, 1" in str(report)
    rows = json.loads(report.to_json())["problems"]
    assert [row["module"] for row in rows[:2]] == ["0", "1"]
    assert rows[0]["source"].endswith("return shrink(x)")
    assert "float8_e8m0fnu" in rows[2]["reason"]
    assert atenforge.check(Block(), X, opset_version=18, runtime="onnx").ok


def test_check_names_a_dim_that_must_be_fixed():
    @atenforge.lowers(shrink)
    def unrolled(g, x, by):
        return g.stack([g.select(x, 0, row) / by for row in range(x.shape[0])], 0)

    (problem,) = atenforge.check(Shrinking(), X, dynamic_axes={"x": [0]}).problems
    assert problem.reason == "needs a fixed value for dim 0 of x"


def test_a_user_s_lowering_is_added_or_replaces_ours():
    @atenforge.lowers(shrink, promotion=INT_TO_FLOAT)
    def lower_shrink(g: Builder, x: Tensor, by: float) -> Tensor:
        return x / by

    atenforge.lowers(aten.relu.default)(lambda g, x: g.maximum(x, 0))
    program = atenforge.export(lambda x: shrink(x).relu(), X.half(), verify=True)
    assert [node.op_type for node in program.model.graph] == ["Div", "Max"]
    with pytest.raises(ValueError, match="no overload"):
        atenforge.lowers("aten::no_such_op")
    with pytest.raises(TypeError, match="not one overload"):
        atenforge.lowers(aten.add)(lower_shrink)


def test_verify_tries_other_sizes():
    report = atenforge.verify(Block(), X, dynamic_axes={"x": [0]})
    assert report.ok
    assert report.matched == ["the example inputs", "the shapes [4, 4]", "the shapes [6, 4]", "the shapes [1, 4]"]


def test_verify_tries_swapped_sizes_and_the_far_side_of_each_bound():
    first_rows = atenforge.parse_ir(
        """graph(%x : Tensor):
          %zero : int = prim::Constant[value=0]()
          %one : int = prim::Constant[value=1]()
          %limit : int = prim::Constant[value=16]()
          %y : Tensor = aten::slice(%x, %zero, %zero, %limit, %one)
          return (%y)"""
    )
    report = atenforge.verify(first_rows, X, dynamic_axes={"x": [0, 1]})
    assert report.ok
    assert {"the shapes [4, 3]", "the shapes [17, 4]"} <= set(report.matched)


def test_a_fault_in_a_lowering_is_found_and_reproduced(tmp_path):
    atenforge.lowers(aten.relu.default)(lambda g, x: abs(x))
    report = atenforge.verify(nn.Sequential(Block()), X, reproduction_dir=tmp_path)
    assert (report.op, report.module, report.fault) == ("aten.relu.default", "0", "lowering")
    assert report.source.endswith("z = y.relu()")
    assert "its error: 6 of 12 elements, by up to 3.16" in str(report)
    assert [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node] == ["Abs"]
    result = subprocess.run([sys.executable, report.script], capture_output=True, text=True)
    assert (result.returncode, "DIFFERS" in result.stdout) == (1, True), result.stderr


def test_a_fault_only_at_other_sizes_is_found():
    atenforge.lowers(aten.relu.default)(lambda g, x: g.op.Relu(x) * 3 / x.shape[0])
    report = atenforge.verify(Block(), X, dynamic_axes={"x": [0]})
    assert (report.matched, report.op, report.fault) == (["the example inputs"], "aten.relu.default", "lowering")


def test_a_fault_in_our_passes_is_found(monkeypatch):
    monkeypatch.setitem(folding._ELEMENTWISE, "Add", torch.sub)
    report = atenforge.verify(Block(), X)
    assert (report.op, report.fault) == ("aten.add.Tensor", "passes")


@pytest.mark.parametrize("only_when_optimizing", [False, True])
def test_a_fault_in_the_runtime_is_found(monkeypatch, only_when_optimizing):
    real = onnxruntime.InferenceSession

    def with_a_bad_relu(model, options, **others):
        proto = onnx.load_from_string(model)
        optimizing = options.graph_optimization_level != onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        for node in proto.graph.node if optimizing or not only_when_optimizing else ():
            node.op_type = node.op_type.replace("Relu", "Abs")
        return real(proto.SerializeToString(), options, **others)

    monkeypatch.setattr(onnxruntime, "InferenceSession", with_a_bad_relu)
    report = atenforge.verify(Block(), X)
    assert (report.op, report.fault) == ("aten.relu.default", "runtime")


def test_sizes_that_a_check_turns_away_are_found():
    with pytest.warns(UserWarning, match="holds only for sizes"):
        report = atenforge.verify(lambda x: x if x.shape[0] > 1 else (x, x), X, dynamic_axes={"x": [0]})
    assert (report.ok, report.op, report.fault) == (False, None, "capture")


def two_branches(x):
    if x.sum() > 1:
        x = x.relu()
    if x[0, 0] == 12345:
        x = x + 1
    return x * 2 if x.shape[0] % 7 == 0 else x


def test_verify_reaches_for_both_sides_of_each_branch():
    report = atenforge.verify(two_branches, X, dynamic_axes={"x": [0]})
    assert report.ok
    (side,) = report.unreached
    assert re.fullmatch(r"the true side of tools_test.py:\d+: if x\[0, 0\] == 12345", side)
    assert f"Never reached {side}" in str(report)


def test_a_fault_on_a_side_that_the_example_does_not_take_is_found():
    atenforge.lowers(aten.relu.default)(lambda g, x: x + 1)
    report = atenforge.verify(two_branches, X)
    assert (report.matched, report.ok) == (["the example inputs"], False)
    assert "at the example with x made positive" in report.mismatch
    assert report.op == "aten.relu.default"


@pytest.mark.parametrize("opset", [18, parse_target().opsets[-1]])
def test_torch_s_exporter_takes_our_lowerings(opset):
    class Model(nn.Module):
        def forward(self, x):
            pooled = nn.functional.avg_pool2d(x[None], 2, divisor_override=1)
            return pooled, x.cumprod(0).to(torch.float64), x.reshape(x.shape[0] * 2, 2).max(0), x.long().prod()

    program = torch.onnx.export(
        Model().eval(),
        (X,),
        dynamo=True,
        dynamic_shapes=({0: "rows"},),
        custom_translation_table=atenforge.translation_table(),
        opset_version=opset,
        verbose=False,
    )
    onnx.checker.check_model(program.model_proto, full_check=True)
    x = torch.cat([X, X]) + 3
    pooled, product, (values, indices), total = Model()(x)
    torch.testing.assert_close(list(program(x)), [pooled, product, values, indices, total])


@torch.library.custom_op("tools_test::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_a_lowering_may_declare_its_writes_to_the_builder():
    atenforge.lowers(torch.ops.tools_test.double_.default)(lambda g, x: g.mutate("x", x * 2))

    def model(x):
        y = x + 1
        double_(y[0])
        return y

    torch.testing.assert_close(atenforge.export(model, X)(X)[0], model(X))
