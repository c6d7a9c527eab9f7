"""What `export` returns."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch

from atenforge.converters.engine.checks import failed_check
from atenforge.converters.errors import CheckFailedError, ExportError
from atenforge.converters.frontends import structures
from atenforge.converters.output import saving, stored_state
from atenforge.converters.output.assembly import Assembled
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.converters.output.widening import for_the_cpu


class Program:
    """An exported model. `model` is its `onnx_ir.Model`, which shares the PyTorch model's weights."""

    def __init__(
        self,
        model: ir.Model | Assembled,
        complex_outputs: Sequence[bool],
        keywords: Sequence[str] = (),
        fed: Sequence[bool] = (),
    ) -> None:
        self._model = model
        self._complex_outputs, self._keywords = complex_outputs, keywords
        self._fed = fed  # Which of the flattened arguments are graph inputs.
        self._session: LoadedModel | None = None
        self._state: list[torch.Tensor] | None = None  # What the last call has left.

    @property
    def model(self) -> ir.Model:
        if isinstance(self._model, Assembled):
            self._model = self._model.to_ir()
        return self._model

    @model.setter
    def model(self, model: ir.Model) -> None:
        self._model = model

    @functools.cached_property
    def initial_state(self) -> dict[str, torch.Tensor]:
        """What to feed each `state.<name>` input in the first run. Empty unless exported with `state=True`."""
        return stored_state.load(self.model)

    def reset(self) -> None:
        """Makes the next call start from `initial_state`."""
        self._state = None

    @property
    def model_proto(self) -> onnx.ModelProto:
        return self._model.to_proto() if isinstance(self._model, Assembled) else ir.to_proto(self._model)

    def optimize(self) -> None:
        """Does nothing: the graph is simplified as it is built."""

    def save(
        self,
        destination: saving.Destination,
        *,
        external_data: bool | None = False,
        include_initializers: bool = True,
        keep_initializers_as_inputs: bool = False,
    ) -> None:
        """Writes the model atomically. Weights go to `<destination>.data` if asked, or if they exceed 2 GB."""
        if keep_initializers_as_inputs or not include_initializers:
            raise ExportError(
                "small weights are folded by now, so save can't take keep_initializers_as_inputs or "
                "include_initializers: give export keep_initializers_as_inputs=True or export_params=False"
            )
        saving.save(self.model, destination, external_data=bool(external_data))

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
        """Runs the model in ONNX Runtime on arguments like the example's, and returns its flattened results.

        State is carried from one call to the next, and is not among the results. A call that fails leaves it as it was.
        """
        self._session = self._session or LoadedModel(for_the_cpu(self.model))
        try:
            outputs = self._session.run(self._inputs(args, kwargs))
        except Exception as error:
            if message := failed_check(error):
                raise CheckFailedError(message) from None
            raise
        count = len(outputs) - len(self.initial_state)
        self._state = outputs[count:]
        results = zip(outputs[:count], self._complex_outputs[:count], strict=True)
        return tuple(torch.view_as_complex(x) if was_complex else x for x, was_complex in results)

    def _inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        if kwargs.keys() != set(self._keywords):
            raise ExportError(f"the model was exported with the keywords {list(self._keywords)}, not {list(kwargs)}")
        leaves = structures.leaves((args, [kwargs[name] for name in self._keywords]))
        state = self._state or list(self.initial_state.values())
        if len(leaves) == len(self._fed):
            return [leaf for leaf, fed in zip(leaves, self._fed, strict=True) if fed] + state
        return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)] + state
