"""Every private torch API that the converters use. torch_internals_test.py states what they rely on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import sympy
import torch
from torch._decomp import decomposition_table
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass

__all__ = [
    "FakeTensor",
    "FakeTensorMode",
    "GuardOnDataDependentSymNode",
    "HigherOrderOperator",
    "OpOverload",
    "ShapeEnv",
    "TorchDispatchMode",
    "pytree",
]

TORCH_FOLDER = f"{Path(torch.__file__).parent}/"
SYMBOLIC_TYPES = (torch.SymInt, torch.SymFloat, torch.SymBool)
# By their numbers in c10::ScalarType, as schema defaults and TorchScript give them.
SCALAR_TYPES = {
    0: torch.uint8,
    1: torch.int8,
    2: torch.int16,
    3: torch.int32,
    4: torch.int64,
    5: torch.float16,
    6: torch.float32,
    7: torch.float64,
    8: torch.complex32,
    9: torch.complex64,
    10: torch.complex128,
    11: torch.bool,
    12: torch.qint8,
    13: torch.quint8,
    14: torch.qint32,
    15: torch.bfloat16,
}


def schema(op: OpOverload) -> Any:
    return op._schema


def find_overload(name: str) -> OpOverload | None:
    """The overload called `aten::add.Tensor`, if this torch has it."""
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet, None), overload or "default", None)


def overloads(qualified_name: str) -> list[OpOverload]:
    """Every overload of `aten::add`."""
    namespace, _, name = qualified_name.partition("::")
    packet: Any = getattr(getattr(torch.ops, namespace), name, None)
    return [getattr(packet, overload) for overload in packet.overloads()] if hasattr(packet, "overloads") else []


@functools.cache
def composite(op: OpOverload) -> Callable[..., Any] | None:
    """The op's definition in terms of other ops, if that is how PyTorch itself runs it."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return functools.partial(op._op_dk, key) if _has_kernel(op, key) else None


def is_autocast(op: OpOverload, device: str) -> bool:
    """Whether autocast on this kind of device has a policy for the op."""
    key = getattr(torch._C.DispatchKey, f"Autocast{device.upper()}", None)
    return key is not None and _has_kernel(op, key)


def _has_kernel(op: OpOverload, key: Any) -> bool:
    return torch._C._dispatch_has_kernel(op.name()) and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)


def run_eagerly(op: OpOverload, args: Any, kwargs: Any) -> Any:
    """Runs `op` from inside a dispatch mode. There the lazy conjugations and negations that a composite op makes on
    its way would be ignored, because their dispatch keys are turned off."""
    keys, turned_off = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with turned_off(keys.Conjugate, False), turned_off(keys.Negative, False):
        return op(*args, **kwargs)


def decomposition(op: OpOverload) -> Callable[..., Any] | None:
    return decomposition_table.get(op)


def expression(value: Any) -> sympy.Expr:
    """The formula behind a SymInt, SymFloat or SymBool."""
    return value.node.expr


def example_size(size: int | torch.SymInt) -> int:
    """What a size was for the example inputs, read without adding a guard. 2 stands in for a data-dependent one."""
    if isinstance(size, int):
        return size
    hint = size.node.hint
    return 2 if hint is None else int(hint)


def fresh_size(shape_env: ShapeEnv, low: float) -> torch.SymInt:
    """A symbol without an example value, on which nothing can specialize."""
    size = shape_env.create_unbacked_symint()
    if low >= 0:
        torch._check(size >= int(low))
    return size


def is_wrapper(value: Any) -> bool:
    """Whether it is a tensor of a subclass that holds other tensors, and says which."""
    return is_traceable_wrapper_subclass(value)


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(torch._C._is_alias_of(a, b))  # type: ignore[attr-defined]


def shape_guards(examples: Sequence[Any]) -> Iterator[tuple[sympy.Basic, str | None]]:
    """The conditions on these fake inputs' sizes, each with its file and line if code outside torch asked for it."""
    values = [size for x in examples for size in (x.shape if isinstance(x, torch.Tensor) else [x])]
    shape_env = next((size.node.shape_env for size in values if isinstance(size, torch.SymInt)), None)
    if shape_env is None:
        return
    for guard in shape_env.guards:
        frame, formula = guard.sloc.framework_loc, shape_env.replace(guard.expr)
        is_users = hasattr(frame, "filename") and not frame.filename.startswith((TORCH_FOLDER, "<"))
        if formula.free_symbols:
            yield formula, f"{Path(frame.filename).name}:{frame.lineno}" if is_users else None


def guards_as_text(program: torch.export.ExportedProgram) -> list[str]:
    """Python expressions such as `L['x'].size()[0] < 16`."""
    return list(program._guards_code)


def input_paths(program: torch.export.ExportedProgram) -> list[list[str]]:
    """For each flattened argument, the ways in which a guard may spell it after its `L`."""
    signature = program.module_call_graph[0].signature
    assert signature
    args, kwargs = pytree.tree_unflatten(range(signature.in_spec.num_leaves), signature.in_spec)
    named = dict(zip(signature.forward_arg_names or (), args, strict=False)) | kwargs
    paths = {position: pytree.keystr(path) for path, position in pytree.tree_leaves_with_path(named)}
    return [[f"['flat_args'][{i}]", paths.get(i, "")] for i in range(signature.in_spec.num_leaves)]


def custom_op_overload(op: Any) -> Any:
    """The overload behind what `torch.library.custom_op` returns; anything else as it is."""
    return getattr(op, "_opoverload", op) if isinstance(op, torch.library.CustomOpDef) else op


def onnx_tracer() -> tuple[list[Any], int]:
    """While `torch.onnx.export` calls a translation: the list that takes the call's nodes, and the opset."""
    from torch.onnx._internal.exporter import _core

    tracer: Any = _core.current_tracer
    return tracer.nodes, tracer.opset.version
