"""Turns the user's `--device`, `--device-option` and `--provider-library` into a device."""

from __future__ import annotations

import dataclasses
import importlib.metadata
import pkgutil
from collections.abc import Iterable, Mapping

from atenforge.conformance.devices.interface import Device

ENTRY_POINTS = "atenforge.devices"
CUDA_DEVICES = ("cuda", "tensorrt")
_BUILT_IN = {
    "cpu": "onnx_runtime:Cpu",
    "webgpu": "webgpu:WebGpu",
    "openvino": "open_vino:OpenVino",
    "reference": "onnx_reference:ReferenceEvaluator",
    "cuda": "cuda:Cuda",
    "tensorrt": "tensorrt:TensorRt",
    "coreml": "coreml:CoreMl",
}
BUILT_IN_DEVICES = tuple(_BUILT_IN)


@dataclasses.dataclass(frozen=True)
class DeviceChoice:
    """`name` is of a device of ours, of an installed one, or in full of any of ONNX Runtime's providers."""

    name: str = "cpu"
    options: Mapping[str, str] = dataclasses.field(default_factory=dict)
    library: str | None = None  # The plug-in that holds the provider.

    def __post_init__(self) -> None:
        if self.library and self.name in _BUILT_IN:
            raise ValueError(f"with a provider library, name its provider in full, not {self.name!r}")
        if self.is_installed and self.name not in _installed().names:
            known = ", ".join([*_BUILT_IN, *sorted(_installed().names)])
            raise ValueError(
                f"unknown device {self.name!r}: choose from {known}, "
                "or name a provider in full, as in DnnlExecutionProvider"
            )

    def start(self) -> Device:
        if self._is_provider:
            from atenforge.conformance.devices.onnx_runtime import Provider

            return Provider(self.name, self.options, self.library)
        if self.name in _BUILT_IN:
            kind = pkgutil.resolve_name(f"{__package__}.{_BUILT_IN[self.name]}")
        else:
            kind = _installed()[self.name].load()
        if not (isinstance(kind, type) and issubclass(kind, Device)):
            raise TypeError(f"its entry point is {kind!r}, which is no subclass of atenforge.conformance.Device")
        return kind(self.options)

    @property
    def is_installed(self) -> bool:
        """Whether it is found by its entry point."""
        return not (self.name in _BUILT_IN or self._is_provider)

    @property
    def _is_provider(self) -> bool:
        return bool(self.library) or self.name.endswith("ExecutionProvider")


def parse_options(texts: Iterable[str]) -> dict[str, str]:
    options = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise ValueError(f"the device option {text!r} is not of the form KEY=VALUE")
        options[key] = value
    return options


def _installed() -> importlib.metadata.EntryPoints:
    return importlib.metadata.entry_points(group=ENTRY_POINTS)
