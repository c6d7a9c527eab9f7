"""Every op in the project's scope has a lowering. Each family's test shows that a sample reaches it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchvision  # noqa: F401 - registers its ops

from atenforge.conformance.spec.families import installed_families
from atenforge.conformance.spec.metadata import ALL_DTYPES
from atenforge.conformance.spec.modules import TRAINING, module_db
from atenforge.conformance.spec.subjects import op_db, subjects
from atenforge.converters.engine.schemas import twin
from atenforge.converters.engine.torch_internals import find_overload, overloads
from atenforge.ops.core.registry import lowerings

ABOUT_STORAGE = ("aten::sym_is_contiguous", "aten::sym_storage_offset")
EFFECT_TOKENS = ("prims::_make_token", "prims::_sink_tokens")
# For quantized tensors, for torch 2.9's named ones, and for TorchScript's own use.
EXOTIC_OVERLOADS = (".quantized", ".names", "_with_names", ".hacked_twin")


def listed(name):
    return [line for line in (Path(__file__).with_name("scope") / name).read_text().splitlines() if line[0] != "#"]


def is_lowered(op):
    return op.name() in lowerings() or (twin(op) is not None and is_lowered(twin(op)))


@pytest.fixture(scope="module")
def families_by_opinfo():
    return {
        subject.info.full_name: family
        for family, cases in installed_families().items()
        for case in cases
        for subject in subjects(case)
        if subject.info and not case.opinfo
    }


def test_every_everyday_opinfo_is_supported(families_by_opinfo):
    variants = [info.full_name for name in listed("opinfos.txt") for info in op_db()[name]]
    assert [name for name in variants if families_by_opinfo.get(name, "unsupported") == "unsupported"] == []


def test_every_other_opinfo_is_supported_or_has_a_reason(families_by_opinfo):
    infos = [info for found in op_db().values() for info in found if set(ALL_DTYPES) & info.supported_dtypes("cpu")]
    assert sorted({info.full_name for info in infos} - families_by_opinfo.keys()) == []


def test_every_moduleinfo_is_in_a_family():
    wanted = {*module_db(), *(name + TRAINING for name, info in module_db().items() if info.train_and_eval_differ)}
    assert len(wanted) > 120
    assert sorted(wanted - {case.name for cases in installed_families().values() for case in cases}) == []


def test_the_overloads_of_exported_graphs_are_lowered():
    required = []
    for name in listed("overloads.txt"):
        qualified = name.replace(".", "::", 1)
        found = [find_overload(qualified)] if "." in qualified else overloads(qualified)
        assert found, name
        required += [op for op in found if not op.name().endswith(EXOTIC_OVERLOADS) and "out" not in op._overloadname]
    assert [op.name() for op in required if not is_lowered(op)] == []


def test_core_aten_is_lowered():
    ops = [find_overload(name) for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    core = [op for op in ops if op is not None and torch.Tag.core in op.tags]
    wanted = [op for op in core if op.name() not in ABOUT_STORAGE]
    assert len(wanted) > 150
    assert [op.name() for op in wanted if not is_lowered(op)] == []


def test_every_prim_is_lowered():
    # In a fresh process, since torch's compiler adds prims of its own once it is imported.
    script = "import json, torch._prims; print(json.dumps(torch._C._dispatch_get_all_op_names()))"
    names = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    prims = [name for name in names if name.startswith("prims::") and name not in EFFECT_TOKENS]
    assert len(prims) >= 124
    assert [name for name in prims if name not in lowerings()] == []


def test_case_names_are_unique():
    names = [subject.name for cases in installed_families().values() for case in cases for subject in subjects(case)]
    assert sorted({name for name in names if names.count(name) > 1}) == []
