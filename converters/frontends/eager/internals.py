"""Every private torch API that the capture uses. internals_test.py states what it relies on."""

from __future__ import annotations

import contextlib
import importlib
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, TypeVar

import torch

from atenforge.converters.engine.torch_internals import TORCH_FOLDER, OpOverload, TorchDispatchMode, pytree

_C: Any = torch._C
_COMPILER: Any = torch.compiler
Wrapper = TypeVar("Wrapper", bound=torch.Tensor)
Kernels = Mapping[OpOverload, Callable[..., Any]]
Modes = tuple[list[Any], list[Any], Any]

NO_TORCH_FUNCTION = _C._disabled_torch_function_impl
MAKE_DUAL = torch._make_dual
MODULE_CALL = torch.nn.Module._call_impl.__code__
MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HIGHER_ORDER_CODE = (f"{TORCH_FOLDER}_higher_order_ops/", f"{TORCH_FOLDER}nn/attention/flex_attention.py")


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first op imports dynamo, which takes seconds."""
        return False


def make_wrapper(kind: type[Wrapper], rank: int, dtype: torch.dtype, device: torch.device) -> Wrapper:
    """A tensor without memory, for whose sizes and strides torch's C++ code asks the dispatch mode."""
    make: Any = torch.Tensor._make_wrapper_subclass
    wrapper: Wrapper = make(kind, (1,) * rank, dtype=dtype, device=device, dispatch_sizes_strides_policy="sizes")
    return wrapper


def pop_modes() -> Modes:
    """Takes every function mode and dispatch mode off its stack, and turns `torch.func`'s transforms off."""
    function_modes = [_C._pop_torch_function_stack() for _ in range(_C._len_torch_function_stack())]
    dispatch_modes = [_C._pop_torch_dispatch_stack(None) for _ in range(_C._len_torch_dispatch_stack())]
    without_transforms = _C._DisableFuncTorch()
    without_transforms.__enter__()
    return function_modes, dispatch_modes, without_transforms


def push_modes(modes: Modes) -> None:
    function_modes, dispatch_modes, without_transforms = modes
    without_transforms.__exit__(None, None, None)
    for mode in reversed(function_modes):
        _C._push_on_torch_function_stack(mode)
    for mode in reversed(dispatch_modes):
        _C._push_on_torch_dispatch_stack(mode)


def without_autograd() -> contextlib.AbstractContextManager[None]:
    """Composite ops then reach a dispatch mode whole. Unlike inference mode, it leaves no mark on new tensors."""
    guard: contextlib.AbstractContextManager[None] = _C._AutoDispatchBelowADInplaceOrView()
    return guard


def without_subclasses() -> contextlib.AbstractContextManager[None]:
    """Turns the `__torch_function__` of tensors off, but not that of modes."""
    guard: contextlib.AbstractContextManager[None] = _C.DisableTorchFunctionSubclass()
    return guard


def is_in_transform() -> bool:
    """Whether `vmap` or another of `torch.func`'s transforms is running. Its tensors wrap ours."""
    return bool(_C._are_functorch_transforms_active())


def autocast_devices(*, in_dispatch: bool) -> list[str]:
    """The kinds of device on which autocast is on. A dispatch mode runs with it off, and must look back."""
    depth = torch.autocast_increment_nesting()
    torch.autocast_decrement_nesting()
    if depth == 1:
        return []
    with torch.overrides.enable_reentrant_dispatch() if in_dispatch else contextlib.nullcontext():
        return [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]


def uncompiled(model: Any) -> Any:
    """The module behind what `torch.compile` returns; anything else as it is."""
    return vars(model).get("_modules", {}).get("_orig_mod", model) if isinstance(model, torch.nn.Module) else model


def script_callables() -> list[type]:
    """The classes of TorchScript's functions and methods, in a torch that has them."""
    return [getattr(_C, name) for name in ("ScriptFunction", "ScriptMethod") if hasattr(_C, name)]


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def in_onnx_export() -> contextlib.AbstractContextManager[None]:
    """Makes `torch.onnx.is_in_onnx_export()` true."""
    return replaced(importlib.import_module("torch.onnx._internal.exporter._flags"), "_is_onnx_exporting", True)


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """Tells a model that it is being exported, and keeps `torch.compile` from compiling it."""
    with contextlib.ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if regions := sys.modules.get("torch._higher_order_ops.invoke_subgraph"):
            stack.enter_context(replaced(regions, "invoke_subgraph_placeholder", _call))
        stack.enter_context(in_onnx_export())
        if hasattr(_COMPILER, "_session_flags"):  # From torch 2.16 on.
            stack.enter_context(_COMPILER._session_flags(_COMPILER._IS_COMPILING, _COMPILER._IS_EXPORTING))
        else:
            stack.enter_context(replaced(torch.compiler, "_is_compiling_flag", True))
            stack.enter_context(replaced(torch.compiler, "_is_exporting_flag", True))
        stack.enter_context(replaced(torch.compiler, "is_dynamo_compiling", _true_for_higher_order_ops()))
        yield


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _true_for_higher_order_ops() -> Callable[[], bool]:
    """`torch.cond` and its like then call their operator at once, as they do under dynamo."""
    return lambda: sys._getframe(1).f_code.co_filename.startswith(_HIGHER_ORDER_CODE)


@contextlib.contextmanager
def with_kernels(*, before_autograd: Kernels, before_transforms: Kernels) -> Iterator[None]:
    """Has these run in the place of their ops, in every thread: where autograd is on, and under `torch.func`."""
    keys = {"AutogradCPU": before_autograd, "AutogradCUDA": before_autograd}
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for key, kernels in {**keys, "FuncTorchDynamicLayerFrontMode": before_transforms}.items():
                for op, kernel in kernels.items():
                    library.impl(op, kernel, key)
        yield


def replaying_views() -> contextlib.AbstractContextManager[None]:
    """After a write through a view, autograd takes that view again by its op, and not by strides and an offset."""
    guard: contextlib.AbstractContextManager[None] = torch.autograd.grad_mode._force_original_view_tracking(True)
    return guard


def without_legacy_vmap() -> contextlib.AbstractContextManager[None]:
    """`is_grads_batched` and `vectorize` use an older `vmap`, which takes no symbolic size."""

    def vmap(function: Callable[..., Any], *dims: Any, allow_none_pass_through: bool = False) -> Callable[..., Any]:
        def mapped(*args: Any) -> Any:
            results: list[Any] = []

            def only_tensors(*args: Any) -> Any:
                leaves, structure = pytree.tree_flatten(function(*args))
                results[:] = [x is None for x in leaves], structure
                return [x for x in leaves if x is not None]

            tensors = iter(torch.vmap(only_tensors, *dims)(*args))
            return pytree.tree_unflatten([None if is_none else next(tensors) for is_none in results[0]], results[1])

        return mapped

    return replaced(torch._vmap_internals, "_vmap", vmap)


def as_torch_defines(op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a composite op's definition in C++."""
    return op._op_dk(_C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def optimizers_as_in_eager() -> contextlib.AbstractContextManager[None]:
    """When compiled they compute their step sizes in float32, and no longer in Python's floats."""
    original, folder = torch.compiler.is_compiling, f"{TORCH_FOLDER}optim"

    def is_compiling() -> bool:
        return original() and not sys._getframe(1).f_code.co_filename.startswith(folder)

    return replaced(torch.compiler, "is_compiling", is_compiling)


def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor inside the wrappers of `torch.func`'s transforms."""
    while _C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _C._functorch.get_unwrapped(tensor)
    return tensor


def is_in_forward_mode() -> bool:
    """Whether a tensor may have a tangent."""
    return bool(torch.autograd.forward_ad._current_level >= 0)


def running_formula(caller: FrameType | None) -> Any:
    """The node of autograd's graph that is running, if it is its own C++ code that asks, and not a hook."""
    is_engine = caller is not None and caller.f_code is torch.autograd.graph._engine_run_backward.__code__
    return _C._current_autograd_node() if is_engine else None


def saved(node: Any, name: str) -> Any:
    """An argument of the op that a node of autograd's graph is for."""
    return getattr(node, f"_saved_{name}")
