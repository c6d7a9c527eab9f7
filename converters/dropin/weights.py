"""Weights that a script means to name, replace or feed. They are stored as PyTorch has them, with nothing folded."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch.export import ExportedProgram

from atenforge.converters.dropin.options import TorchOptions
from atenforge.converters.errors import ExportError


@dataclasses.dataclass(frozen=True)
class OpenWeights:
    names: Mapping[str, str]  # In the file, by those in the model, and in the model's order.
    options: TorchOptions
    are_renamed: bool = False

    @staticmethod
    def of(model: Any, spare_names: Sequence[str], options: TorchOptions) -> OpenWeights:
        """`spare_names` are the input names left over. The legacy exporter gives them to the weights, in order."""
        is_asked = options.has_weights_as_inputs or not options.do_constant_folding
        if not is_asked and not spare_names:
            return OpenWeights({}, options)
        weights = _weight_names(model)
        if weights is None and options.has_weights_as_inputs:
            raise ExportError("for export_params or keep_initializers_as_inputs, give a module or an ExportedProgram")
        if weights and len(spare_names) == len(weights):
            return OpenWeights(dict(zip(weights, spare_names, strict=True)), options, are_renamed=True)
        return OpenWeights({name: name for name in weights or () if is_asked}, options)

    def expose(self, model: ir.Model) -> None:
        graph = model.graph
        for old, new in self.names.items():
            if (value := graph.initializers.get(old)) is None:
                continue  # No result depends on it.
            value.name = new
            if self.options.has_weights_as_inputs:
                graph.inputs.append(value)
            if not self.options.export_params:
                graph.initializers.pop(new).const_value = None


def _weight_names(model: Any) -> list[str] | None:
    if isinstance(model, ExportedProgram):
        return list(model.state_dict)
    return list(model.state_dict(keep_vars=True)) if isinstance(model, torch.nn.Module) else None
