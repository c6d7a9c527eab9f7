"""ONNX Runtime, on any of its providers: one that is built in, or one from a plug-in library."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from numpy.typing import NDArray

from atenforge.conformance.devices import placement
from atenforge.conformance.devices.interface import Device
from atenforge.conformance.devices.raw import element_type_of, to_array

CPU = "CPUExecutionProvider"
# Each with its options, in the order in which they are offered the nodes.
Providers = list[tuple[str, dict[str, str]]]


class Provider(Device):
    """Its options are the provider's. A node that any other provider runs is a fallback."""

    runtime = "onnxruntime"

    def __init__(self, name: str, options: Mapping[str, str], library: str | None = None) -> None:
        super().__init__(options)
        self.name, self.library = name, library
        if library:
            self._hardware = _register(name, library)
        elif name not in onnxruntime.get_available_providers():
            raise RuntimeError(f"this build of onnxruntime has no {name}")

    def providers(self, model: bytes) -> Providers:
        return [(self.name, dict(self.options))]

    def load(self, model: bytes) -> None:
        self._model, options = model, _session_options()
        if self.name != CPU:
            placement.record(options)
        if self.library:
            options.add_provider_for_devices([self._hardware], dict(self.options))
        providers = None if self.library else self.providers(model)
        self._session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=False)
        self._session.disable_fallback()
        if self._session.get_providers()[0] != self.name:
            raise RuntimeError(f"onnxruntime could not start its {self.name}")

    def run(self, inputs: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
        feeds = {declared.name: _feed(x) for declared, x in zip(self._session.get_inputs(), inputs, strict=True)}
        return [_fetch(value) for value in self._session.run_with_ort_values(None, feeds)]

    def fallbacks(self) -> Collection[str]:
        return () if self.name == CPU else placement.computed_elsewhere(self._session, self._model, self.name)


class Cpu(Provider):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(CPU, options)


def _register(name: str, library: str) -> Any:
    """The first piece of hardware that the library's provider offers."""
    if not hasattr(onnxruntime, "get_ep_devices"):
        raise RuntimeError(f"onnxruntime {onnxruntime.__version__} is too old for plug-in providers")
    if not Path(library).is_file():
        raise RuntimeError(f"there is no library {library}")
    onnxruntime.set_default_logger_severity(3)
    onnxruntime.register_execution_provider_library(name, str(Path(library).resolve()))
    offered = [hardware for hardware in onnxruntime.get_ep_devices() if hardware.ep_name != CPU]
    if chosen := [hardware for hardware in offered if hardware.ep_name == name]:
        return chosen[0]
    others = f", only for {', '.join(sorted({hardware.ep_name for hardware in offered}))}" if offered else ""
    raise RuntimeError(f"{Path(library).name} finds no hardware for {name}{others}")


def _session_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False  # A new arena for each model would cost more than it saves.
    # A shape that a lowering declares wrongly must fail here, and not be quietly corrected.
    options.add_session_config_entry("session.strict_shape_type_inference", "1")
    return options


def _feed(array: NDArray[Any]) -> Any:
    """By its bits, since the runtime does not know numpy's bfloat16."""
    bits = array.view(f"u{array.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type_of(array))


def _fetch(value: Any) -> NDArray[Any]:
    size = math.prod(value.shape()) * onnx.helper.tensor_dtype_to_np_dtype(value.element_type()).itemsize
    return to_array(value.element_type(), value.shape(), ctypes.string_at(value.data_ptr(), size) if size else b"")
