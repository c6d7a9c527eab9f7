"""Work that is taken in blocks gives PyTorch's values, and no tensor in its graph holds all the terms."""

import math

import pytest
import torch
from torch.nn import functional

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder, aten
from atenforge.ops.core.tensor import Graph
from atenforge.ops.matmul import einsum, vectors
from atenforge.ops.nn.distance import pairs
from atenforge.ops.nn.embedding import bags
from atenforge.ops.nn.loss import margins
from atenforge.ops.runtimes.choice import parse_target

GENERATOR = torch.Generator().manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=GENERATOR)


def below(end, *shape):
    return torch.randint(end, shape, generator=GENERATOR)


def with_nans(x):
    return x.where(below(50, *x.shape) > 0, math.nan)


def bagged(mode):
    """Bags that are empty, short, and longer than a block."""
    weights = [normal(9001)] if mode == bags.SUM else []
    table = with_nans(normal(50, 128).round()) if mode == bags.MAX else normal(50, 128)
    kept = (0, 3) if mode == bags.MAX else (0,)

    def lowering(g, table, indices, offsets, weights=None):
        results = bags.embedding_bag_kernel(g, table, indices, offsets, False, mode, False, weights, False, -1)
        return [results[i] for i in kept]

    def eager(table, indices, offsets, weights=None):
        results = aten._embedding_bag(table, indices, offsets, False, mode, False, weights)
        return [results[i] for i in kept]

    return lowering, eager, [table, below(50, 9001), torch.tensor([0, 0, 3, 700, 700, 8000, 9001]), *weights]


def cdist(p):
    return (
        lambda g, a, b: pairs.cdist(g, a, b, p, 2),
        lambda a, b: aten._cdist_forward(a, b, p, 2),
        [normal(2, 1, 41, 100), normal(3, 47, 100)],
    )


TRILINEAR = ([1, 3], [0], [1, 2], [2, 3], 1)
CASES = {
    **{f"cdist_{p}": cdist(p) for p in (1.0, 2.0, math.inf)},
    "pdist": (lambda g, x: pairs.pdist(g, x, 2.0), functional.pdist, [normal(150, 100)]),
    "pairwise_distance": (
        lambda g, a, b: pairs.pairwise_distance(g, a, b, 2.0, 1e-6, True),
        lambda a, b: functional.pairwise_distance(a, b, keepdim=True),
        [normal(101, 1, 100), normal(113, 100)],
    ),
    "cosine_similarity": (
        lambda g, a, b: pairs.cosine_similarity(g, a, b, 1, 1e-8),
        functional.cosine_similarity,
        [normal(101, 100, 1), normal(100, 113)],
    ),
    "vecdot": (
        lambda g, a, b: vectors.vecdot(g, a, b, dim=-1),
        torch.linalg.vecdot,
        [normal(101, 1, 100), normal(1, 113, 100)],
    ),
    "bilinear": (
        einsum.bilinear,
        functional.bilinear,
        [normal(5, 30, 3), normal(5, 30, 80), normal(101, 3, 80), normal(101)],
    ),
    "trilinear": (
        lambda g, *operands: einsum.trilinear(g, *operands, *TRILINEAR),
        lambda *operands: aten._trilinear(*operands, *TRILINEAR),
        [normal(150, 3), normal(101, 3, 80), normal(150, 80)],
    ),
    "multilabel_margin_loss": (
        lambda g, x, target: margins.multilabel_margin(g, x, target, 0),
        lambda x, target: functional.multilabel_margin_loss(x, target, reduction="none"),
        [normal(12, 300), (below(330, 12, 300) - 30).clamp(min=-1)],
    ),
    **{f"embedding_bag_{name}": bagged(mode) for mode, name in enumerate(["sum", "mean", "max"])},
}
# Each case has over a million terms.
MOST_ELEMENTS = 100_000


def as_list(results):
    return results if isinstance(results, list) else [results]


def built(lowering, inputs, *, dynamic):
    g = Builder(parse_target())
    shapes = ([f"n{size}" if dynamic and size > 1 else size for size in x.shape] for x in inputs)
    values = [g.input(f"x{i}", x.dtype, shape) for i, (x, shape) in enumerate(zip(inputs, shapes, strict=True))]
    return g, as_list(lowering(g, *values))


def tensors_in(graph):
    for node in graph.nodes:
        yield from node.outputs
        for attribute in node.attributes.values():
            if isinstance(attribute, Graph):
                yield from tensors_in(attribute)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_values(name, dynamic):
    lowering, eager, inputs = CASES[name]
    actual = LoadedModel(assemble(*built(lowering, inputs, dynamic=dynamic))).run(inputs)
    torch.testing.assert_close(list(actual), as_list(eager(*inputs)), equal_nan=True)


@pytest.mark.parametrize("name", CASES)
def test_no_tensor_holds_all_the_terms(name):
    lowering, _, inputs = CASES[name]
    g, _ = built(lowering, inputs, dynamic=False)
    assert max(x.numel for x in tensors_in(g.main) if x.is_static) <= MOST_ELEMENTS
