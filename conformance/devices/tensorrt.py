"""ONNX Runtime's TensorRT provider, with CUDA's behind it. A node that CUDA runs is a fallback."""

from __future__ import annotations

import os
from collections.abc import Mapping

import onnx

from atenforge.conformance.devices import cuda
from atenforge.conformance.devices.onnx_runtime import Provider, Providers
from atenforge.conformance.devices.tensorrt_profiles import ranges_of

_CORE = "libnvinfer.so.10"
# The provider opens this one by name as it starts.
_PLUGINS = "libnvinfer_plugin.so.10"
_INCOMPLETE_PROFILE = "has no associated shape profiles"


class TensorRt(Provider):
    runtime = "tensorrt"

    def __init__(self, options: Mapping[str, str]) -> None:
        # The provider has no option for TF32, and NVIDIA's libraries read this as they load.
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
        super().__init__("TensorrtExecutionProvider", options)
        libraries = cuda.preload("cuda", "tensorrt", besides=(_PLUGINS,))
        self.description = cuda.describe(libraries, options)
        if _CORE in libraries:
            number = libraries[_CORE].getInferLibVersion()
            self.description += f", TensorRT {number // 10000}.{number // 100 % 100}.{number % 100}"
        self._has_profile = True

    def providers(self, model: bytes) -> Providers:
        profile = profile_options(model) if self._has_profile else {}
        return [(self.name, profile | dict(self.options)), (cuda.CUDA, cuda.OPTIONS)]

    def load(self, model: bytes) -> None:
        """A profile must cover each subgraph's inputs, and some have sizes that only the run can tell.

        Given none at all, the provider builds each engine at its first run, and again for sizes that are new to it.
        """
        self._has_profile = True
        try:
            super().load(model)
        except Exception as error:
            if _INCOMPLETE_PROFILE not in str(error):
                raise
            self._has_profile = False
            super().load(model)


def profile_options(model: bytes) -> dict[str, str]:
    # The provider's syntax has no way to quote a name.
    ranges = {n: r for n, r in ranges_of(onnx.load_from_string(model)).items() if not {":", ","} & set(n)}
    return {
        f"trt_profile_{point}_shapes": ",".join(f"{n}:{'x'.join(map(str, r[point]))}" for n, r in ranges.items())
        for point in ("min", "opt", "max")
        if ranges
    }
