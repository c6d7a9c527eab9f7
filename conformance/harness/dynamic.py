"""Dynamic mode: one model with symbolic sizes and runtime scalars, run at the sample's sizes and at others."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch import fx

from atenforge.conformance.harness.trials import NotApplicableError, Recording, Trial, convert, record
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Sample
from atenforge.converters.engine import schemas
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.replay import Replay
from atenforge.converters.engine.torch_internals import OpOverload
from atenforge.converters.engine.variables import map_nested
from atenforge.converters.frontends.source import resized
from atenforge.ops import Builder, Number, Sym
from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.targets import Target

_LARGEST_LIFTED = 2**31


class _ScalarLifting(Replay):
    """Feeds at run time each scalar argument that a captured graph could compute from sizes."""

    def __init__(self, interpreter: Interpreter, fixed: Collection[str]) -> None:
        super().__init__(interpreter)
        self._fixed = fixed
        self.scalars: dict[str, torch.Tensor] = {}
        self._lifted: dict[str, Any] = {}

    def call(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not isinstance(op := node.target, OpOverload):
            return super().call(node, args, kwargs)
        bound = schemas.bind(op, args, kwargs)
        given = [p for i, p in enumerate(schemas.parameters(op)) if p.symbolic and (i < len(args) or p.name in kwargs)]
        bound |= {parameter.name: map_nested(self._lift, bound[parameter.name]) for parameter in given}
        return super().call(node, *schemas.split(op, bound))

    def _lift(self, value: Any) -> Any:
        # torch.export takes 0 and 1 for constants, and -1 is a marker.
        if type(value) is not float and (type(value) is not int or not 2 <= abs(value) < _LARGEST_LIFTED):
            return value
        if type(value) is int and value < 0:
            return -self._lift(-value)
        label = f"the argument {value!r}"
        if label not in self._fixed and label not in self._lifted:
            self.scalars[label] = torch.tensor(value, dtype=torch.int64 if type(value) is int else torch.float64)
            fed = self.g.input(f"scalar_{len(self.scalars)}", self.scalars[label].dtype, [])
            self._lifted[label] = Number(fed, [label]) if fed.is_floating else self.g.size_from(fed, low=0)
            if isinstance(size := self._lifted[label], Sym) and size.atom:
                size.atom.label = label
        return self._lifted.get(label, value)


def dynamic_trial(recording: Recording, function: Callable[..., Any], case: OpCase, target: Target) -> Trial:
    """Axes of equal size share a symbol. What the lowering asks to have fixed is fixed, if its case allows that."""
    tensors = recording.sample.tensors
    size_at = {f"dim {a} of input_{i}": size for i, x in enumerate(tensors) for a, size in enumerate(x.shape)}
    varying = {size for size in size_at.values() if size > 1}
    fixed_scalars: set[str] = set()
    while True:
        interpreter = Interpreter(Builder(target))
        replay = _ScalarLifting(interpreter, fixed_scalars)
        try:
            model, declared = convert(interpreter, recording, {size: f"n{size}" for size in varying}, replay)
        except NeedsFixedSizeError as refusal:
            scalars = replay.scalars.keys() & refusal.sources
            sizes = {size_at[source] for source in refusal.sources if source in size_at} & varying
            if not scalars and not (sizes and case.fixed_dims):
                raise
            fixed_scalars |= scalars
            varying -= set() if scalars else sizes
        else:
            others = _other_sizes(recording, function, case, sorted(varying))
            return Trial(model, [recording, *others], list(replay.scalars.values()), declared)


def _other_sizes(
    recording: Recording, function: Callable[..., Any], case: OpCase, varying: list[int]
) -> Iterator[Recording]:
    changes = [{size: size + 3 for size in varying}] * (len(varying) > 1)
    changes += [{size: other} for size in varying for other in (size + 1, 1, 0)]
    # No graph can change the rank or the dtype of a result with its sizes, as a few of PyTorch's ops do.
    calls, types = recording.calls(), [(x.ndim, x.dtype) for x in recording.expected]
    generator = torch.Generator().manual_seed(0)
    for change in changes:
        sample: Sample | None = recording.sample.with_tensors(
            [refilled(x, [change.get(size, size) for size in x.shape], generator) for x in recording.sample.tensors]
        )
        sample = case.resize(sample) if case.resize and sample else sample
        if sample is None:
            continue
        try:
            other = record(function, sample)
        except NotApplicableError:
            continue
        if other.calls() == calls and [(x.ndim, x.dtype) for x in other.expected] == types:
            yield other


def refilled(tensor: torch.Tensor, shape: list[int], generator: torch.Generator) -> torch.Tensor:
    """New floats are drawn from the tensor's own, which keeps them in the op's domain without repeating rows."""
    result = resized(tensor, shape).clone()
    if tensor.numel() and result.numel() > tensor.numel() and (tensor.is_floating_point() or tensor.is_complex()):
        kept = tuple(slice(min(old, new)) for old, new in zip(tensor.shape, shape, strict=True))
        result = tensor.flatten()[torch.randint(tensor.numel(), shape, generator=generator)]
        result[kept] = tensor[kept]
    return result
