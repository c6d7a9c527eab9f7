"""The arguments of torch's two exporters that are not among ours."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from atenforge.converters.errors import ExportError

# The legacy exporter took these by position, after the model, its arguments and the file.
_BY_POSITION = (
    "export_params",
    "verbose",
    "training",
    "input_names",
    "output_names",
    "operator_export_type",
    "opset_version",
    "do_constant_folding",
    "dynamic_axes",
    "keep_initializers_as_inputs",
    "custom_opsets",
    "export_modules_as_functions",
    "autograd_inlining",
)
# These steer parts of torch's exporters that we don't have, and change nothing that a user can rely on.
_WITHOUT_MEANING = frozenset(
    {"autograd_inlining", "enable_onnx_checker", "example_outputs", "fallback", "optimize", "strip_doc_string"}
)
# The last two ask for ATen nodes only where an op has no lowering, and there the export is refused.
_OPERATOR_TYPES = ("ONNX", "ONNX_ATEN_FALLBACK", "ONNX_FALLTHROUGH")
_TRAINING_MODES = {"EVAL": False, "TRAINING": True, "PRESERVE": None}

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class TorchOptions:
    """docs/migrating.md says what each does."""

    dynamo: bool = True
    training: Any = None
    export_params: bool = True
    keep_initializers_as_inputs: bool | None = None
    do_constant_folding: bool = True
    custom_opsets: Mapping[str, int] | None = None
    custom_translation_table: Mapping[Any, Any] | None = None
    use_external_data_format: bool | None = None
    report: bool = False
    profile: bool = False
    artifacts_dir: str | os.PathLike[str] = "."
    # Taken only at the values that ask for nothing.
    operator_export_type: Any = None
    export_modules_as_functions: Any = False
    dump_exported_program: bool = False

    @staticmethod
    def taken_from(keywords: dict[str, Any]) -> TorchOptions:
        """Removes them from `keywords`. A `profile` is torch's if it is a bool, and otherwise ours."""
        names = keywords.keys() & {field.name for field in dataclasses.fields(TorchOptions)}
        if not isinstance(keywords.get("profile"), bool):
            names.discard("profile")
        for name in keywords.keys() & _WITHOUT_MEANING:
            del keywords[name]
        return TorchOptions(**{name: keywords.pop(name) for name in names})

    def __post_init__(self) -> None:
        if self.export_modules_as_functions:
            raise ExportError(
                "export_modules_as_functions is not supported: each node names its module in `atenforge.module`"
            )
        if self.dump_exported_program:
            raise ExportError("dump_exported_program is not supported: the model is captured without torch.export")
        if self.operator_export_type is not None and _name(self.operator_export_type) not in _OPERATOR_TYPES:
            raise ExportError(
                f"operator_export_type={self.operator_export_type} is not supported: files hold no ATen ops"
            )
        if not isinstance(self.training, bool | None) and _name(self.training) not in _TRAINING_MODES:
            raise ExportError(f"training must be a torch.onnx.TrainingMode, not {self.training!r}")

    @property
    def trains(self) -> bool | None:
        """The mode to put the model in; None leaves it. The legacy exporter's default is EVAL."""
        if self.training is None:
            return None if self.dynamo else False
        return self.training if isinstance(self.training, bool) else _TRAINING_MODES[_name(self.training)]

    @property
    def has_weights_as_inputs(self) -> bool:
        return bool(self.keep_initializers_as_inputs or not self.export_params)

    def external_data(self, ours: bool) -> bool:
        """The legacy exporter writes one file if it can."""
        return ours and self.dynamo if self.use_external_data_format is None else self.use_external_data_format


def by_position_too(export: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Lets `export` take the legacy exporter's options by position."""

    @functools.wraps(export)
    def positional(*args: Any, **keywords: Any) -> Result:
        if len(args) > 3 + len(_BY_POSITION):
            raise TypeError(f"export() takes at most {3 + len(_BY_POSITION)} positional arguments, not {len(args)}")
        return export(*args[:3], **dict(zip(_BY_POSITION, args[3:], strict=False)), **keywords)

    return positional


def _name(member: Any) -> str:
    return str(getattr(member, "name", member))
