import zipfile

import pytest
import torch
from torch import nn

import atenforge
from atenforge import ExportError

X = torch.ones(2, 64)
MODEL = nn.Linear(64, 64).eval()
WEIGHTS = MODEL.weight.detach().numpy().tobytes()


@pytest.fixture(params=["pt2", "torchscript"])
def write(request, tmp_path):
    if request.param == "torchscript" and not hasattr(torch.jit, "script"):
        pytest.skip("this torch can't script")

    def write():
        path = tmp_path / "model.pt2"
        if request.param == "pt2":
            torch.export.save(torch.export.export(MODEL, (X,)), path)
        else:
            torch.jit.script(MODEL).save(path)
        return path

    return write


def test_damaged_weights_are_refused(write):
    path = write()
    path.write_bytes(path.read_bytes().replace(WEIGHTS[100:200], bytes(100)))
    with pytest.raises(ExportError, match=r"model\.pt2 is damaged"):
        atenforge.export(path, X)


@pytest.mark.parametrize("kept", [None, 0, 1024])
def test_weights_that_are_missing_or_cut_short_are_refused(write, kept):
    path = write()
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in records.items():
            if data != WEIGHTS or kept is not None:
                archive.writestr(name, data[:kept] if data == WEIGHTS else data)
    with pytest.raises(ExportError, match=r"model\.pt2"):
        atenforge.export(path, X)


def test_an_archive_without_checksums_still_exports(write):
    torch.serialization.set_crc32_options(False)
    try:
        path = write()
    finally:
        torch.serialization.set_crc32_options(True)
    torch.testing.assert_close(atenforge.export(path, X)(X)[0], MODEL(X))
