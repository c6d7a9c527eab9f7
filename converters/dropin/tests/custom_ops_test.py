import onnx
import onnxscript
import pytest
import torch
from onnxscript import opset18 as op

from atenforge import ExportError, export
from atenforge.ops.core.registry import lowerings

X = torch.linspace(-2, 2, 12).reshape(3, 4)
ROWS = ({0: "rows"},)


def nodes(program):
    onnx.checker.check_model(program.model_proto, full_check=True)
    assert not program.model.functions
    return {node.op_type: node for node in program.model.graph.all_nodes()}


def function(forward, symbolic):
    members = {"forward": staticmethod(lambda ctx, *args: forward(*args)), "symbolic": staticmethod(symbolic)}
    return type("Custom", (torch.autograd.Function,), members).apply  # Looked up before the export, as many do.


def test_a_vendors_op_is_written_with_its_attributes_and_version():
    def symbolic(g, x, factor):
        options = {"factor_f": factor, "axes_i": [0, 1], "mode_s": "fast", "table_t": torch.ones(2), "unset_i": None}
        return g.op("vendor::Scale", g.op("vendor::Prepare", x), **options).setType(x.type())

    scale = function(torch.mul, symbolic)
    program = export(lambda x: scale(x, 2).relu(), (X,), dynamic_shapes=ROWS, custom_opsets={"vendor": 3})
    node = nodes(program)["Scale"]
    assert {name: x.type.name for name, x in node.attributes.items()} == {
        "factor": "FLOAT",
        "axes": "INTS",
        "mode": "STRING",
        "table": "TENSOR",
    }
    assert dict(program.model.opset_imports) == {"": 20, "vendor": 3}
    assert str(program.model.graph.outputs[0].shape) == "[rows,4]"
    assert "scale(x, 2)" in node.metadata_props["atenforge.source"]


def test_a_placeholders_values_and_sizes_do_not_reach_the_file():
    find = function(lambda x: torch.zeros(2, 1, dtype=torch.int64), lambda g, x: g.op("NonZero", x))
    weights = torch.tensor([[0.0, 3.0, 4.0]])

    def model(x):
        return x.new_ones(find(x > 0).shape[1]) * find(weights).sum().item()

    assert export(model, (X,))(X)[0].tolist() == [3.0] * 6


def test_several_results_traced_sizes_and_constants():
    def forward(x, rows):
        return x.reshape(rows, 2, 2) * 2, x

    def symbolic(g, x, rows):
        assert (x.type().varyingSizes(), x.type().scalarType(), g.opset) == ([None, 4], "Float", 13)
        shape = g.op("Concat", g.op("Unsqueeze", rows, [0]), torch.tensor([2, 2]), axis_i=0)
        return g.op("Mul", g.op("Reshape", x, shape), g.op("Constant", value_t=torch.tensor(2))), x

    both = function(forward, symbolic)
    program = export(lambda x: both(x, x.shape[0]), (X,), dynamic_shapes=ROWS, opset_version=13)
    torch.testing.assert_close(program(X[:2]), forward(X[:2], 2))


def test_a_symbolic_in_a_side_that_the_example_does_not_take():
    smooth = function(torch.nn.functional.gelu, lambda g, x: g.op("com.microsoft::Gelu", x))
    program = export(lambda x: smooth(x) if x.sum() > 1 else x, (X,))
    torch.testing.assert_close(program(X + 1)[0], torch.nn.functional.gelu(X + 1))


@pytest.mark.parametrize(
    ("symbolic", "words"),
    [
        (lambda g, x: g.op("Gelu", x), "not valid at opset 13"),
        (lambda g, x: g.op("Softmax", x, axis=0), "axis needs its type"),
        (lambda g, x: g.op("IsNaN", x), "but PyTorch float32"),
        (lambda g, x: None, "must return what"),
        (lambda g, x: g.op("Split", x, axis_i=1, outputs=2), "gives 2 results"),
    ],
)
def test_a_faulty_symbolic_is_refused_and_nothing_stays_patched(symbolic, words):
    custom, before = function(torch.neg, symbolic), dict(lowerings())
    with pytest.raises(ExportError, match=words):
        export(lambda x: custom(x), (X,), opset_version=13)
    assert lowerings() == before
    assert custom(X.clone().requires_grad_()).grad_fn.name() == "CustomBackward"


def test_a_function_defined_by_the_model_with_its_context_set_up_apart():
    def model(x):
        class Local(torch.autograd.Function):
            forward = staticmethod(lambda x: x * 0)
            symbolic = staticmethod(lambda g, x: g.op("Neg", x))
            setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(output))

        return Local.apply(x)

    assert export(model, (X,))(X)[0].equal(-X)


def test_a_gradient_through_a_symbolic_is_refused():
    negate = function(torch.neg, lambda g, x: g.op("Neg", x))

    def model(x):
        with torch.enable_grad():
            return torch.autograd.grad(negate(x.requires_grad_()).sum(), x)

    with pytest.raises(ExportError, match="gradient through Custom"):
        export(model, (X.clone(),))


library = torch.library.Library("dropin", "DEF")
library.define("soften(Tensor x, float power) -> Tensor")  # With no fake kernel, as old C++ ops are.
library.impl("soften", lambda x, power: x.tanh() * power, "CPU")


def soften(x):
    return torch.ops.dropin.soften(x, 3.0)


def test_a_registered_symbolic():
    @torch.onnx.symbolic_helper.parse_args("v", "f")
    def symbolic(g, x, power):
        assert torch.onnx.symbolic_helper._get_tensor_sizes(x) == [None, 4]
        return g.op("vendor::Soften", x, power_f=power)

    torch.onnx.register_custom_op_symbolic("dropin::soften", symbolic, 13)
    try:
        assert nodes(export(soften, (X,), dynamic_shapes=ROWS))["Soften"].attributes["power"].value == 3
        with pytest.raises(ExportError, match="from opset 13 on"):
            export(soften, (X,), opset_version=11)
    finally:
        torch.onnx.unregister_custom_op_symbolic("dropin::soften", 13)
    with pytest.raises(ExportError, match="no lowering"):
        export(soften, (X,))


def test_a_symbolic_for_an_aten_op_replaces_our_lowering_unless_it_fails():
    torch.onnx.register_custom_op_symbolic("::tanh", lambda g, x: g.op("vendor::Tanh", x), 9)
    torch.onnx.register_custom_op_symbolic("::sigmoid", lambda g, x: x.node(), 9)
    try:
        with pytest.warns(UserWarning, match="our lowering is used"):
            found = nodes(export(lambda x: x.sigmoid().tanh(), (X,)))
        assert {op: node.domain for op, node in found.items()} == {"Sigmoid": "", "Tanh": "vendor"}
    finally:
        torch.onnx.unregister_custom_op_symbolic("::tanh", 9)
        torch.onnx.unregister_custom_op_symbolic("::sigmoid", 9)


def test_a_translation_table_of_traced_and_scripted_functions():
    @onnxscript.script(onnxscript.values.Opset("mine", 1))
    def scripted(x: onnxscript.FLOAT, power: float) -> onnxscript.FLOAT:
        return op.Tanh(x) * power

    for translation in (lambda x, power: op.Tanh(x) * power, scripted, [scripted]):
        table = {torch.ops.dropin.soften.default: translation}
        program = export(soften, (X,), dynamic_shapes=ROWS, custom_translation_table=table)
        assert "Tanh" in nodes(program)
        assert dict(program.model.opset_imports) == {"": 20}
        torch.testing.assert_close(program(X[:1])[0], soften(X[:1]))


def test_a_translation_is_refused_where_its_op_means_something_else():
    table = {torch.ops.dropin.soften: lambda x, power: op.Softmax(x, axis=0)}
    with pytest.raises(ExportError, match="differs at opset 11"):
        export(soften, (X,), custom_translation_table=table, opset_version=11)


def test_onnx_ops_symbolic():
    def model(x):
        y = torch.onnx.ops.symbolic("LeakyRelu", (x,), {"alpha": 0.5}, dtype=x.dtype, shape=x.shape)
        (z,) = torch.onnx.ops.symbolic_multi_out("com.microsoft::Gelu", (y,), dtypes=[x.dtype], shapes=[x.shape])
        return z

    program = export(model, (X,), dynamic_shapes=ROWS)
    functional = torch.nn.functional
    torch.testing.assert_close(program(X[:2])[0], functional.gelu(functional.leaky_relu(X[:2], 0.5)))
    assert str(program.model.graph.outputs[0].shape) == "[rows,4]"


def test_onnx_ops_attention_and_rotary_embedding():
    def model(q, k, angles):
        q = torch.onnx.ops.rotary_embedding(q, angles.cos(), angles.sin(), interleaved=True)
        return torch.onnx.ops.attention(q, k, k, is_causal=True, scale=0.25)[0]

    torch.manual_seed(0)
    inputs = torch.randn(1, 2, 5, 8), torch.randn(1, 2, 5, 8), torch.randn(1, 5, 4)
    found = nodes(export(model, inputs, opset_version=23, runtime="onnx"))
    assert len(found["Attention"].outputs) == 1
    assert found["RotaryEmbedding"].attributes["interleaved"].value == 1
    with pytest.raises(ExportError, match="not valid at opset 20"):
        export(model, inputs)
