"""The nodes that a transformer's layers become, which is what decides whether a runtime fuses them."""

from __future__ import annotations

import functools
from collections.abc import Callable

import pytest
import torch
from torch.nn import functional

from atenforge.conformance.exporting import export


def _nodes(
    function: Callable[..., torch.Tensor], *inputs: torch.Tensor, opset: int = 20, runtime: str = "onnxruntime==1.32"
) -> list[str]:
    model = export(lambda *tensors: function(*tensors), inputs, opset_version=opset, runtime=runtime).model_proto
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize(
    ("runtime", "addition"), [("onnxruntime==1.32", "Sum"), ("onnxruntime-cuda==1.32", "Add"), ("onnx", "Add")]
)
def test_a_residual_is_kept_out_of_the_cpu_s_layer_norm(runtime: str, addition: str) -> None:
    x = torch.ones(2, 3, 4)
    nodes = _nodes(lambda a, b: functional.layer_norm(a + b, [4]), x, x, runtime=runtime)
    assert nodes == [addition, "LayerNormalization"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    ("function", "opset", "expected"),
    [
        (functional.gelu, 20, ["Gelu"]),
        (functional.hardswish, 20, ["HardSwish"]),
        (functional.silu, 20, ["Sigmoid", "Mul"]),
        (lambda x: functional.layer_norm(x, [4]), 18, ["LayerNormalization"]),
        (lambda x: functional.rms_norm(x, [4]), 23, ["RMSNormalization"]),
        (lambda x: functional.dropout(x, training=False).relu(), 20, ["Relu"]),
    ],
)
def test_a_layer_is_the_node_that_runtimes_know(
    function: Callable[..., torch.Tensor], opset: int, expected: list[str], dtype: torch.dtype
) -> None:
    assert _nodes(function, torch.ones(2, 4, dtype=dtype), opset=opset) == expected


def test_attention_is_one_node_at_opset_23() -> None:
    heads = [torch.ones(2, count, 3, 8) for count in (4, 2, 2)]
    attend = functools.partial(functional.scaled_dot_product_attention, is_causal=True, enable_gqa=True)
    assert _nodes(attend, *heads, opset=23) == ["Attention"]


def test_layers_share_the_work_on_their_mask() -> None:
    def layers(count: int) -> list[str]:
        def run(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            for _ in range(count):
                x = functional.scaled_dot_product_attention(x, x, x, mask)
            return x

        return _nodes(run, torch.ones(2, 4, 3, 8), torch.ones(2, 1, 3, 3, dtype=torch.bool))

    assert layers(2)[len(layers(1)) :] == ["Transpose", "Mul", "MatMul", "Add", "Softmax", "MatMul", "Mul"]
