"""Exports a sample's call as a user would a function, with each of the sample's tensors as an input."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import onnx
import torch

from atenforge.conformance.harness.eager import Answered
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.watching import Calls, WatchedSource
from atenforge.conformance.spec.samples import Sample
from atenforge.converters import profiles
from atenforge.converters.request import Request

_TENSOR = object()
# The runtimes that compile a file for a range of sizes.
_TAKING_PROFILES = ("tensorrt",)


class Output(NamedTuple):
    value: torch.Tensor
    declared_shape: list[int]


@dataclasses.dataclass(frozen=True)
class Trial:
    """A file, and what to run it on."""

    model: bytes
    runs: Sequence[Answered] = ()
    scalars: Sequence[torch.Tensor] = ()  # Fed after the sample's tensors.
    declared: Sequence[Sequence[int | None]] = ()  # As `WatchedSource` has it.
    has_fixed_dims: bool = False

    def outputs(self, values: list[torch.Tensor]) -> list[Output]:
        """From what a run of the file gave."""
        sizes = iter(values.pop().tolist() if any(None in shape for shape in self.declared) else ())
        shapes = ([next(sizes) if size is None else size for size in shape] for shape in self.declared)
        return [*map(Output, values, shapes)]


def on_tensors(function: Callable[..., Any], sample: Sample) -> Callable[..., Any]:
    """The sample's call, as a function of its tensors alone."""

    # Not the sample itself: the capture looks through all that a function can reach, for state.
    blank = sample.map_tensors(lambda _: _TENSOR)
    arguments, keywords = (blank.input, *blank.args), tuple(blank.kwargs.items())

    def call(*tensors: torch.Tensor) -> Any:
        remaining = iter(tensors)
        return function(*_filled(arguments, remaining), **dict(_filled(keywords, remaining)))

    return call


def _filled(value: Any, tensors: Iterator[torch.Tensor]) -> Any:
    if value.__class__ in (list, tuple):
        return value.__class__([_filled(item, tensors) for item in value])
    return next(tensors) if value is _TENSOR else value


def input_name(position: int) -> str:
    return f"input_{position}"


@dataclasses.dataclass
class Exporter:
    """For one sample. `options` are `export`'s."""

    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # Whether the file goes through `onnx_ir`, as one that is saved does, and then through ONNX's full checker. Only
    # then may an OpInfo seed the generator, which makes its draws constants and leaves their lowering untested.
    as_saved: bool = False
    calls: Calls = dataclasses.field(default_factory=Calls)
    scalar_names: Collection[str] = ()  # Of the last attempt, which may have failed.

    def export(
        self,
        function: Callable[..., Any],
        sample: Sample,
        axes: Sequence[Mapping[int, str]] = (),
        fixed_scalars: Collection[str] | None = None,
    ) -> Trial:
        """`axes` names the dynamic ones of each tensor."""
        tensors = sample.tensors
        names = [input_name(position) for position in range(len(tensors))]
        source = WatchedSource(on_tensors(function, sample), tensors, self.calls, fixed_scalars)
        request = Request.of(
            source, input_names=names, dynamic_axes=dict(zip(names, axes, strict=False)), **self.options
        )
        try:
            with self._seeding():
                program = request.convert().program
        finally:
            self.scalar_names = list(source.scalars)
        if self.as_saved:
            program.model  # noqa: B018  From here on, the file is written from that.
            _check(program.model_proto)
        return Trial(
            program.model_proto.SerializeToString(),
            scalars=list(source.scalars.values()),
            declared=source.declared,
        )

    def at_several_sizes(self, trial: Trial, runs: Sequence[Answered]) -> Trial:
        """The trial with these runs. For a runtime that takes a profile, its file gets the one that spans them."""
        model = _with_profile(trial, runs) if self.options.get("runtime") in _TAKING_PROFILES else trial.model
        return dataclasses.replace(trial, model=model, runs=runs)

    @contextlib.contextmanager
    def _seeding(self) -> Iterator[None]:
        manual_seed = torch.manual_seed
        if not self.as_saved:
            torch.manual_seed = lambda seed: torch.default_generator
        try:
            yield
        finally:
            torch.manual_seed = manual_seed


def _with_profile(trial: Trial, runs: Sequence[Answered]) -> bytes:
    """`export`'s `profile` would untie the axes that share a name, and refuse the sizes that a check stops."""
    model = onnx.load_from_string(trial.model)
    ranges = {}
    for position, tensors in enumerate(zip(*(run.sample.tensors for run in runs), strict=True)):
        sizes = list(zip(*(x.shape for x in tensors), strict=False))
        usual = list(tensors[0].shape)
        ranges[input_name(position)] = {"min": [*map(min, sizes)], "opt": usual, "max": [*map(max, sizes)]}
    # An integer that is fed may be a size, and then needs a range as well.
    fed = zip(model.graph.input[len(ranges) :], trial.scalars, strict=True)
    scalars = {declared.name: int(x) for declared, x in fed if not x.is_floating_point()}
    profile = json.loads(profiles.metadata(ranges)) | {"scalars": scalars}
    model.metadata_props.add(key=profiles.METADATA_KEY, value=json.dumps(profile))
    return model.SerializeToString()


def _check(model: onnx.ModelProto) -> None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise StageError("load", f"ONNX's checker: {error}") from error
