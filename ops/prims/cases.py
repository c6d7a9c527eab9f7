from __future__ import annotations

from typing import Any

import torch

from atenforge.conformance import ALL_DTYPES, OpCase, Results
from atenforge.conformance.exporting import as_a_graph_node, past_the_dispatcher
from atenforge.conformance.spec.families import cases_of
from atenforge.ops import FLOATS, INTEGERS
from atenforge.ops.prims import samples
from atenforge.ops.prims.samples import creating, of_tensor
from atenforge.ops.prims.twins import ATEN_TWINS
from atenforge.ops.random.samples import assert_same_distribution

prims = torch.ops.prims

_WIDE = (torch.float32, torch.float64)
_INEXACT = (*FLOATS, torch.complex64)
_EXACT = (*INTEGERS, torch.bool)
_ORDERED = (*FLOATS, *_EXACT)
_ATEN_CASES = {case.name: case for family in ("elementwise", "special") for case in cases_of(family)}


def own(name: str, given: samples.Samples, **options: Any) -> OpCase:
    options = {"op": getattr(prims, name).default, **options}
    return OpCase(f"prims.{name}", f"prims::{name}", samples=given, **options)


def borrowed(name: str, opinfo: str, **options: Any) -> OpCase:
    """The ATen twin's samples, judged as they are there."""
    options = {
        "op": getattr(prims, name).default,
        "wrangler": samples.without_keywords,
        "variant": "",
        "judged_as": _ATEN_CASES.get(opinfo),
        **options,
    }
    return OpCase(f"prims.{name}", f"prims::{name}", opinfo=opinfo, **options)


def same_distribution(results: Results) -> None:
    assert_same_distribution(results.actual[0], results.expected[0])


def reconstructs(results: Results) -> None:
    u, s, vh = results.actual
    rank = s.shape[-1]
    results.assert_close(s, results.expected[1])
    results.assert_close((u[..., :rank] * s.unsqueeze(-2)) @ vh[..., :rank, :], results.sample.input)


_REDUCED = of_tensor(((), []), ((3, 4), [0]), ((3, 4, 2), [0, 2]), ((3, 4), [0, 1]))
_COLLAPSED = of_tensor(((), 0, 0), ((2, 3, 4), 0, 1), ((2, 3, 4), 1, 2), ((2, 0, 4), 0, 2))
_SHAPES: tuple[tuple[list[int]], ...] = (([],), ([2, 0],), ([2, 3],))

_OWN = [
    own("amax", _REDUCED, dtypes=_ORDERED, extremes=True),
    own("amin", _REDUCED, dtypes=_ORDERED, extremes=True),
    own("sum", _REDUCED, extremes=True),
    own("prod", _REDUCED).judged_in_float64(reason="PyTorch rounds each factor's product to half precision"),
    own("var", of_tensor(((3, 4), [0], 1.0), ((3, 4, 2), [0, 2], 0.0), ((3, 4), [0, 1], 2.0)), dtypes=_INEXACT),
    own("xor_sum", _REDUCED, dtypes=_EXACT),
    own("broadcast_in_dim", of_tensor(((), [2, 3], []), ((3, 1), [3, 2, 4], [0, 2]), ((3,), [0, 3], [1]))),
    own("collapse", _COLLAPSED),
    own("collapse_view", _COLLAPSED),
    own("split_dim", of_tensor(((6, 5), 0, 2), ((5, 6), 1, 3), ((0, 4), 1, 4))),
    own("squeeze", of_tensor(((1, 3, 1), [0, 2]), ((1, 3, 1), [2]), ((3,), []))),
    own("transpose", of_tensor(((), []), ((2, 3, 4), [2, 0, 1]))),
    own("rev", of_tensor(((2, 3, 4), [0, 2]), ((2, 0), [1]), ((3,), []))),
    own("reshape", of_tensor(((2, 6), [3, 4]), ((), [1]), ((0, 3), [3, 0]))),
    own("resize", of_tensor(((2, 6), [3, 4]), ((2, 6), [5])), resize=samples.not_growing),
    own("copy_strided", of_tensor(((2, 3), [1, 2]), ((), [])), resize=samples.not_overlapping),
    own("copy_to", samples.pairs),
    own("convert_element_type", samples.casts),
    own("device_put", of_tensor(((2, 3), torch.device("cpu")))),
    own("view_of", of_tensor(((2, 3),), ((),))),
    own("view_of_dtype", of_tensor(((2, 3), torch.int32), ((2, 3), torch.uint8)), dtypes=[torch.int32]),
    own("fill", of_tensor(((2, 3), 1), ((), 0))),
    own("where", samples.choices),
    own("cbrt", of_tensor(((4, 5),), ((),)), dtypes=FLOATS, extremes=True).judged_in_float64(
        reason="PyTorch rounds the exponent, a third, to half precision"
    ),
    own("empty", creating(*_SHAPES), shape_only=[0]),
    own("empty_permuted", creating(([2, 3], [1, 0])), shape_only=[0]),
    own("empty_strided", creating(([2, 3], [1, 2])), shape_only=[0]),
    own("full", creating(([], 1), ([2, 0], 0), ([2, 3], 7))),
    own("full_like", samples.like_with_value),
    own("iota", creating((0,), (5,), start=20, step=-3), dtypes=INTEGERS),
    own("scalar_tensor", samples.scalars),
    *(
        own(
            name,
            samples.dtype_alone,
            op=as_a_graph_node(getattr(prims, name).default),
            dtypes=[d for d in ALL_DTYPES if d != torch.float64],
        )
        for name in ("maximum_value", "minimum_value")
    ),
    own(
        "normal",
        creating(([20_000],), mean=1.0, std=2.0),
        dtypes=FLOATS,
        nondeterministic=True,
        comparison=same_distribution,
    ),
    own("uniform", samples.uniform_draws, dtypes=FLOATS, nondeterministic=True, comparison=same_distribution),
    own("fft_r2c", of_tensor(*(((3, 6), {"dim": [0, 1], "onesided": half}) for half in (True, False))), dtypes=_WIDE),
    own(
        "fft_c2c",
        of_tensor(*(((3, 6), {"dim": [1], "forward": way}) for way in (True, False))),
        dtypes=[torch.complex64],
    ),
    own("fft_c2r", of_tensor(*(((3, 4), {"dim": [1], "last_dim_size": n}) for n in (6, 7))), dtypes=[torch.complex64]),
    own(
        "svd",
        of_tensor(*((shape, {"full_matrices": full}) for shape in ((2, 5, 3), (3, 4)) for full in (True, False))),
        dtypes=(*_WIDE, torch.complex64),
        comparison=reconstructs,
    ),
    borrowed("as_strided", "as_strided", wrangler=samples.with_an_offset),
    borrowed("as_strided_scatter", "as_strided_scatter", wrangler=samples.with_an_offset),
    borrowed("cat", "cat", wrangler=lambda s: type(s)(s.input, (s.argument(0, "dim", 0),))),
    borrowed("div", "div.trunc_rounding", variant=None, wrangler=lambda s: type(s)(s.input, s.args)),
    *(borrowed(name, name, dtypes=[torch.complex64]) for name in ("conj", "conj_physical", "real")),
    borrowed("signbit", "signbit"),
    borrowed("item", "item", op=past_the_dispatcher(prims.item.default)),
]


def _of_twin(name: str, twin: str) -> OpCase:
    return borrowed(name, twin.removeprefix("aten::").partition(".")[0].replace("special_", "special."))


_TWINS = {prim.removeprefix("prims::"): twin for prim, twin in ATEN_TWINS.items()}

CASES = _OWN + [
    _of_twin(name, twin) for name, twin in _TWINS.items() if all(case.name != f"prims.{name}" for case in _OWN)
]
