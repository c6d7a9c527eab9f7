"""The tests that .ci/check_remote_execution sends to a worker."""

from __future__ import annotations

import time
from pathlib import Path

import pytest
from absl import flags

UNSEEN = flags.DEFINE_multi_string("unseen", [], "A path of the client's.")

# The worker's lasting folder, through which the check tells a test's progress and holds it up.
_SIGNALS = Path("/var/tmp")


def test_isolated_runtime_computes() -> None:
    import onnxruntime
    import torch

    assert UNSEEN.value
    assert not [path for path in UNSEEN.value if Path(path).exists()]
    assert "CPUExecutionProvider" in onnxruntime.get_available_providers()
    assert torch.linalg.det(2 * torch.eye(3)).item() == pytest.approx(8)


def test_doomed() -> None:
    (_SIGNALS / "started").touch()
    while (_SIGNALS / "hold").exists():
        time.sleep(0.1)
    pytest.fail("This test always fails.")
