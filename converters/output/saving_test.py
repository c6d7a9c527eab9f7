import itertools
import os
import shutil
import stat
import threading
import tracemalloc

import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch
from torch import nn

import atenforge
from atenforge import ExportError

X = torch.linspace(-1, 1, 128).reshape(2, 64)
FILES = ["model.onnx", "model.onnx.data"]


class Version:
    def __init__(self, seed):
        torch.manual_seed(seed)
        module = nn.Sequential(nn.Linear(64, 30), nn.Linear(30, 70)).eval()
        self.program, self.answer = atenforge.export(module, X), module(X).detach()

    def save(self, path, external_data=True):
        self.program.save(path, external_data=external_data)

    def is_at(self, path):
        (result,) = onnxruntime.InferenceSession(path).run(None, {"input": X.numpy()})
        return torch.allclose(torch.from_numpy(result), self.answer, atol=1e-5)


@pytest.fixture(scope="module")
def old():
    return Version(0)


@pytest.fixture(scope="module")
def new():
    return Version(1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def after_each_step(monkeypatch, look):
    """A kill leaves the files as they are between two of these calls."""

    def watched(function):
        return lambda *args, **kwargs: (function(*args, **kwargs), look())[0]

    for name in ("replace", "link", "symlink", "unlink", "fsync"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))


@pytest.mark.parametrize(("old_apart", "new_apart"), list(itertools.product([True, False], repeat=2)))
def test_every_step_leaves_a_whole_model(old, new, path, monkeypatch, old_apart, new_apart):
    old.save(path, old_apart)
    seen = []

    def look():
        onnx.load(path)  # Stricter than the runtime about links.
        seen.append("old" if old.is_at(path) else "new" if new.is_at(path) else "neither")

    after_each_step(monkeypatch, look)
    new.save(path, new_apart)
    assert [state for state, _ in itertools.groupby(seen)] == ["old", "new"]
    assert sorted(os.listdir(path.parent)) == FILES[: 1 + (old_apart or new_apart)]


def test_the_next_save_tidies_up_after_a_kill(old, new, tmp_path, monkeypatch):
    folder, remains = tmp_path / "live", []
    folder.mkdir()
    old.save(folder / "model.onnx")
    with monkeypatch.context() as patch:
        after_each_step(patch, lambda: remains.append(contents(folder)))
        new.save(folder / "model.onnx")
    assert max(map(len, remains)) > len(FILES)
    for files in remains:
        shutil.rmtree(folder)
        folder.mkdir()
        for name, data in files.items():
            (folder / name).write_bytes(data)
        old.save(folder / "model.onnx")
        assert sorted(os.listdir(folder)) == FILES and old.is_at(folder / "model.onnx")


@pytest.mark.parametrize("hard_links", [True, False])
@pytest.mark.parametrize(("existing", "step"), [(False, 0), (False, 1), *((True, step) for step in range(4))])
def test_a_failed_rename_undoes_the_others(old, new, path, monkeypatch, existing, step, hard_links):
    if existing:
        old.save(path)
    before, replace, steps = contents(path.parent), os.replace, itertools.count()

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", lambda *paths: (fail if next(steps) == step else replace)(*paths))
    if not hard_links:
        monkeypatch.setattr(os, "link", fail)
    with pytest.raises(ExportError, match="No space left"):
        new.save(path)
    assert contents(path.parent) == before


@pytest.mark.parametrize("step", range(4))
def test_an_interrupt_leaves_one_model_and_no_litter(old, new, path, monkeypatch, step):
    old.save(path)
    replace, steps = os.replace, itertools.count()

    def interrupted(*paths):
        replace(*paths)
        if next(steps) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        new.save(path)
    assert (new if step == 3 else old).is_at(path) and sorted(os.listdir(path.parent)) == FILES


def test_saves_to_one_path_take_turns(old, new, path, monkeypatch):
    old.save(path)
    rival, replace = threading.Thread(target=old.save, args=[path]), os.replace

    def start_rival(*paths):
        replace(*paths)
        if rival.ident is None:
            rival.start()
            rival.join(0.2)

    monkeypatch.setattr(os, "replace", start_rival)
    new.save(path)
    rival.join()
    assert old.is_at(path) and sorted(os.listdir(path.parent)) == FILES


def test_each_file_keeps_its_mode(old, new, path):
    old.save(path)
    data = path.with_name("model.onnx.data")
    path.chmod(0o664)
    data.chmod(0o440)
    new.save(path)
    assert (mode(path), mode(data)) == (0o664, 0o440)


def test_a_private_model_s_weights_are_private_throughout(new, path, monkeypatch):
    path.touch(0o600)
    modes = set()
    after_each_step(monkeypatch, lambda: modes.update(mode(x) for x in path.parent.iterdir() if x.stat().st_size))
    new.save(path)
    assert modes == {0o600} and mode(path.with_name("model.onnx.data")) == 0o600


def test_new_files_follow_the_umask(new, path):
    before = os.umask(0o027)
    try:
        new.save(path)
    finally:
        os.umask(before)
    assert [mode(file) for file in path.parent.iterdir()] == [0o640, 0o640]


@pytest.mark.parametrize("link", ["store/latest.onnx", "links/latest.onnx", "links/model.onnx"])
def test_a_link_is_followed(old, new, tmp_path, monkeypatch, link):
    link, target = tmp_path / link, tmp_path / "store/model.onnx"
    for file in (link, target):
        file.parent.mkdir(exist_ok=True)
    link.symlink_to(target)
    old.save(link)
    whole = []
    after_each_step(monkeypatch, lambda: whole.extend(old.is_at(x) or new.is_at(x) for x in (link, target)))
    new.save(link)
    assert all(whole) and link.is_symlink() and new.is_at(link) and new.is_at(target)
    assert {file.name for file in tmp_path.glob("*/*")} == {link.name, *FILES}


def test_a_link_is_not_left_beside_another_model_s_weights(old, new, path, tmp_path):
    old.save(path)
    (tmp_path / "store").mkdir()
    (tmp_path / "latest.onnx").symlink_to("store/model.onnx")
    with pytest.raises(ExportError, match="would be taken for the model's weights"):
        new.save(tmp_path / "latest.onnx")
    assert old.is_at(path) and not os.listdir(tmp_path / "store")


def test_a_link_to_the_weights_is_followed(old, new, path):
    old.save(path)
    data = path.with_name("model.onnx.data")
    data.symlink_to(data.rename(path.with_name("blob")).name)
    new.save(path)
    assert data.is_symlink() and new.is_at(path)


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to(path.name)])
def test_only_a_regular_file_is_replaced(new, path, make):
    make(path)
    with pytest.raises(ExportError, match="not a regular file"):
        new.save(path)


def test_weights_are_aligned_and_written_without_a_copy(path):
    module = nn.Sequential(nn.Linear(64, 300), nn.Linear(300, 3000))
    program = atenforge.export(module, X, path)
    tracemalloc.start()
    program.save(path, external_data=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < module[1].weight.nbytes / 4
    saved = {name: value.const_value for name, value in ir.load(path).graph.initializers.items()}
    assert [tensor.offset % 4096 for tensor in saved.values()] == [0] * 4 and saved["1.weight"].offset % 65536 == 0
    assert all((saved[name].numpy() == weight.numpy()).all() for name, weight in module.state_dict().items())


@pytest.mark.parametrize(("opset", "version"), [(18, 10), (20, 10), (22, 10), (23, 11)])
def test_the_ir_version_has_the_opset_and_node_metadata(opset, version):
    assert atenforge.export(nn.ReLU(), X, opset_version=opset, runtime="onnx").model.ir_version == version
