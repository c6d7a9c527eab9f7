"""From a user's call to a request, with what its arguments for `torch.onnx.export` ask for in force meanwhile."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from atenforge.converters.dropin import artifacts, training
from atenforge.converters.dropin.arguments import with_arguments
from atenforge.converters.dropin.custom_ops.scope import custom_ops
from atenforge.converters.dropin.options import TorchOptions
from atenforge.converters.dropin.weights import OpenWeights
from atenforge.converters.errors import ExportError
from atenforge.converters.opening import open_source
from atenforge.converters.program import Program
from atenforge.converters.request import TORCH_LOCK, Request

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Call:
    model: Any
    args: Any
    kwargs: Mapping[str, Any] | None
    script: TorchOptions

    def run(self, action: Callable[[Request], Result], **options: Any) -> Result:
        """`options` are those of `Request.of`."""
        return self._run(lambda request, _: action(request), options)

    def export(self, convert: Callable[[Request], Program], **options: Any) -> Program:
        def finished(request: Request, weights: OpenWeights) -> Program:
            program = convert(request)
            weights.expose(program.model)
            return program

        try:
            with artifacts.profiled(self.script):
                program = self._run(finished, options)
        except ExportError as error:
            artifacts.report(self.script, error)
            raise
        artifacts.report(self.script, program.model)
        if self.script.trains is None:
            training.warn_if_training(self.model, program.model)
        return program

    def _run(self, action: Callable[[Request, OpenWeights], Result], options: Mapping[str, Any]) -> Result:
        def attempt(args: Any, kwargs: Mapping[str, Any] | None) -> Result:
            return action(*self._request(args, kwargs, options))

        script = self.script
        with TORCH_LOCK, training.in_mode(self.model, script.trains), custom_ops(script.custom_translation_table or {}):
            return with_arguments(attempt, self.model, self.args, self.kwargs, is_legacy=not script.dynamo)

    def _request(
        self, args: Any, kwargs: Mapping[str, Any] | None, options: Mapping[str, Any]
    ) -> tuple[Request, OpenWeights]:
        request = Request.of(open_source(self.model, args, kwargs), **options)
        naming = request.naming
        count = len(request.source.input_names()) if naming.inputs else 0
        weights = OpenWeights.of(self.model, naming.inputs[count:], self.script)
        if weights.are_renamed:
            naming = dataclasses.replace(naming, inputs=naming.inputs[:count])
        domains = tuple((self.script.custom_opsets or {}).items())
        target = dataclasses.replace(request.target, replaceable_weights=frozenset(weights.names), domains=domains)
        return dataclasses.replace(request, target=target, naming=naming), weights
