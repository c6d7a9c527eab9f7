"""How a reproduction starts a device without this project. `converters/output/standalone_script.py` reads it."""

from __future__ import annotations

from typing import Any

from atenforge.conformance.devices.choice import DeviceChoice
from atenforge.conformance.devices.interface import Device


def recipe(choice: DeviceChoice, device: Device, model: bytes) -> dict[str, Any]:
    if choice.is_installed or choice.name in ("openvino", "reference"):
        return {"device": choice.name, "options": dict(device.options)}
    from atenforge.conformance.devices.onnx_runtime import Provider

    assert isinstance(device, Provider)
    return {"device": "onnxruntime", "providers": device.providers(model), "library": device.library}
