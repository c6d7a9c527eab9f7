"""What a family states about each OpInfo: how to judge it, and where it is known to fail."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, get_args

import torch

from atenforge.conformance.spec.comparison import Results
from atenforge.conformance.spec.entries import Expectation, Scope, Setting, Stage, Tolerance
from atenforge.conformance.spec.gates import ALWAYS, Gate
from atenforge.conformance.spec.samples import Make, Sample
from atenforge.ops import FLOATS, HALVES, INTEGERS

ALL_DTYPES = (*FLOATS, torch.bool, *INTEGERS, torch.complex64)


class OpCase:
    """One entry of a family's `CASES`.

    Args:
        name: An OpInfo's name (all its variants) or full name (one). With `opinfo` or `samples`, any unique name.
        lowerings: What its samples must reach: functions, overloads, or `no_lowering`.
        variant: Only this variant; "" is the unnamed one.
        opinfo: Reuses this OpInfo's samples, for an overload, an alias or a prim. Those PyTorch rejects are dropped.
        samples: Samples of our own, in place of an OpInfo's.
        op: What to call, in place of the OpInfo's function.
        dtypes: The dtypes in which PyTorch has `op`; by default the OpInfo's, or all eleven.
        wrangler: Adapts each sample of a reused OpInfo, or returns None for one that means nothing to `op`.
        judged_as: Another case of the same OpInfo, whose entries and comparison apply here too.
        nondeterministic: Values are not compared with PyTorch's. A `comparison` checks their range and distribution.
        shape_only: Positions of outputs whose values PyTorch leaves open.
        comparison: Asserts an invariant in place of equality. Shapes and dtypes are still compared.
        complex: If False, a complex sample may be refused, though it still may not be wrong.
        extremes: Also runs samples with NaN, infinities and huge integers put in. Reductions always do.
        fixed_dims: Why a dynamic dim may be refused, or a check may stop the run at some sizes. Without it, those fail.
        resize: Mends a sample that dynamic mode has resized, where the op has preconditions that PyTorch doesn't
            check (sorted, well-conditioned); or returns None if they can't hold at that size.
        plain: Also runs without the legalizer, to watch a gap in the runtime.
        enabled_if: For an OpInfo that not every pinned torch has.
    """

    def __init__(
        self,
        name: str,
        *lowerings: Callable[..., Any] | str,
        variant: str | None = None,
        opinfo: str | None = None,
        samples: Callable[[Make], Iterable[Sample]] | None = None,
        op: Callable[..., Any] | None = None,
        dtypes: Collection[torch.dtype] | None = None,
        wrangler: Callable[[Sample], Sample | None] | None = None,
        judged_as: OpCase | None = None,
        nondeterministic: bool = False,
        shape_only: Collection[int] = (),
        comparison: Callable[[Results], None] | None = None,
        complex: bool = True,
        extremes: bool = False,
        fixed_dims: str | None = None,
        resize: Callable[[Sample], Sample | None] | None = None,
        plain: bool = False,
        enabled_if: Gate = ALWAYS,
    ) -> None:
        if (dtypes or wrangler) and not (opinfo or samples):
            raise ValueError(f"{name}: an OpInfo under its own name runs every sample in every dtype")
        self.name, self.lowerings, self.variant, self.opinfo, self.samples = name, lowerings, variant, opinfo, samples
        self.op, self.dtypes, self.wrangler, self.enabled_if = op, dtypes, wrangler, enabled_if
        self.nondeterministic, self.shape_only, self.comparison = nondeterministic, shape_only, comparison
        self.complex, self.extremes, self.plain = complex, extremes, plain
        self.fixed_dims, self.resize = fixed_dims, resize
        self.expectations: list[Expectation] = []
        self.tolerances: list[Tolerance] = []
        self.is_differentiated = not (opinfo or samples)
        self.fixed_gradient_dims: str | None = None
        self.unique_results: Callable[[Any], Any] | None = None
        self.judged_as = judged_as
        if judged_as:
            self.expectations, self.tolerances = list(judged_as.expectations), list(judged_as.tolerances)
            self.comparison, self.resize = comparison or judged_as.comparison, resize or judged_as.resize

    def xfail(self, *, stage: Stage, **scope: Any) -> OpCase:
        """Every sample in `scope` (see `Scope`) must fail, and at this stage."""
        if stage not in get_args(Stage):
            raise ValueError(f"unknown stage {stage!r}: choose from {get_args(Stage)}")
        self.expectations.append(Expectation(Scope(**scope), stage))
        return self

    def skip(self, **scope: Any) -> OpCase:
        """Only for samples that can't be run at all."""
        self.expectations.append(Expectation(Scope(**scope), None))
        return self

    def tolerance(
        self, by_dtype: Mapping[torch.dtype, tuple[float, float]], *, of_scale: bool = False, **scope: Any
    ) -> OpCase:
        """`(rtol, atol)` in place of `torch.testing.assert_close`'s. With `of_scale`, atol is a share of the result's
        largest element, as the error of a long sum is."""
        for dtype, (rtol, atol) in by_dtype.items():
            where = Scope(dtypes=[dtype], **scope)
            self.tolerances.append(Tolerance(where, rtol, of_scale=atol) if of_scale else Tolerance(where, rtol, atol))
        return self

    def judged_in_float64(self, *, dtypes: Collection[torch.dtype] = HALVES, **scope: Any) -> OpCase:
        """An element also passes if it is close to PyTorch's float64 result, or nearer to it than PyTorch's own."""
        self.tolerances.append(Tolerance(Scope(dtypes=dtypes, **scope), in_float64=True))
        return self

    def differentiated(self, unique_results: Callable[[Any], Any] | None = None) -> OpCase:
        """Runs the backward modes, as an OpInfo under its own name does unasked. Where PyTorch leaves the results
        open, as it does an eigenvector's sign, `unique_results` makes of them what is to be differentiated."""
        self.is_differentiated, self.unique_results = True, unique_results
        return self

    def gradient_fixes_sizes(self, reason: str) -> OpCase:
        """In `dynamic_backward` mode a sample may be refused, or its run may fail, but it may not be wrong."""
        self.fixed_gradient_dims = reason
        return self

    @property
    def scopes(self) -> list[Scope]:
        return [entry.scope for entry in self.expectations] + [entry.scope for entry in self.tolerances]

    @property
    def gates(self) -> list[Gate]:
        return [gate for gate in (self.enabled_if, *(scope.enabled_if for scope in self.scopes)) if gate is not ALWAYS]

    def expectation(self, setting: Setting, sample: Sample) -> Expectation | None:
        return next((entry for entry in self.expectations if entry.scope.matches(setting, sample)), None)
