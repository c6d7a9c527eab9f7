"""The `errors` mode: a call that PyTorch rejects must get no answer from us.

`export` runs each call on the example, so it raises what PyTorch does. But a call in TorchScript, or in a branch that
the example does not take, meets its lowering alone. Tensors on the meta device have no values, and take that way too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.eager import NotApplicableError, result_of
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.trials import Exporter, Trial
from atenforge.conformance.spec.samples import Sample
from atenforge.converters.errors import ExportError, first_line
from atenforge.ops import UnsupportedError


def rejected_trial(exporter: Exporter, function: Callable[..., Any], sample: Sample) -> Trial | None:
    """The file of the lowering alone, or None if that refuses the call."""
    _require_pytorchs_error(exporter, function, sample, _pytorchs_message(function, sample))
    try:
        return exporter.export(function, sample.on("meta"))
    except (ExportError, UnsupportedError):
        return None


def require_failed_run(process: DeviceProcess, trial: Trial, function: Callable[..., Any], sample: Sample) -> None:
    process.load(trial.model)
    try:
        process.run(sample.tensors)
    except StageError as error:
        if error.stage == "run":
            return
        raise
    message = _pytorchs_message(function, sample)
    raise StageError("mismatch", f"the lowering alone answers a call that PyTorch rejects: {message}")


def _pytorchs_message(function: Callable[..., Any], sample: Sample) -> str:
    try:
        result_of(function, sample)
    except NotApplicableError as rejection:
        # An operator that returns NotImplemented has no message.
        return first_line(rejection.__cause__) if rejection.__cause__ else ""
    raise NotApplicableError("PyTorch takes it once each tensor has memory of its own, as a file's inputs do")


def _require_pytorchs_error(exporter: Exporter, function: Callable[..., Any], sample: Sample, message: str) -> None:
    try:
        exporter.export(function, sample)
    except ExportError as error:
        if message not in str(error):
            raise StageError("convert", f"PyTorch says: {message}\nbut export says: {error}") from None
    else:
        raise StageError("mismatch", f"export takes a call that PyTorch rejects: {message}")
