"""Makes cases of torch's ModuleInfos, its own test descriptions of the modules in `torch.nn`.

A sample's input is the module, built from the ModuleInfo's constructor arguments while the generators are seeded. Its
other arguments are those of `forward`. So their tensors are graph inputs, and the parameters are the file's weights.
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Make, Sample

# Every ModuleInfo has these two. The ops' own cases run the other dtypes.
_DTYPES = (torch.float32, torch.float64)
TRAINING = ".training"
# For `fixed_dims`.
FEATURES = "the weights fix the number of features"


@functools.cache
def module_db() -> dict[str, Any]:
    """By names such as `nn.Linear`."""
    # Importing them takes seconds, so it waits for the first sample.
    from torch.testing._internal.common_modules import module_db as infos

    return {f"nn.{info.module_cls.__name__}": info for info in infos}


def module_case(name: str, *lowerings: Callable[..., Any] | str, training: bool = False, **options: Any) -> OpCase:
    """The samples of `torch.nn.<name>`, in eval mode unless `training`. The other arguments are `OpCase`'s."""
    samples = functools.partial(_samples, f"nn.{name}", training)
    label = f"nn.{name}{TRAINING if training else ''}"
    return OpCase(label, *lowerings, samples=samples, op=_forward, dtypes=_DTYPES, **options)


def on_arguments(keeps: Callable[[Sample], Sample | None]) -> Callable[[Sample], Sample | None]:
    """A function's `resize`, which only drops samples, for the module that calls the function."""
    return lambda resized: keeps(Sample(resized.args[0], resized.args[1:], resized.kwargs)) and resized


def _samples(name: str, training: bool, make: Make) -> Iterator[Sample]:
    info = module_db()[name]
    for given in info.module_inputs_func(info, device="cpu", dtype=make.dtype, requires_grad=False, training=training):
        built, called = given.constructor_input, given.forward_input
        module = info.module_cls(*built.args, **built.kwargs).to(make.dtype)
        if info.is_lazy or info.train_and_eval_differ:
            # One step gives a lazy module its weights, and a norm statistics that are not 0 and 1.
            with torch.no_grad():
                module(*copy.deepcopy(called.args), **copy.deepcopy(called.kwargs))
        yield Sample(module.train(training), called.args, called.kwargs)


def _forward(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    """The harness moves a sample's tensors to the reference device, or widens them. A copy of the module follows."""
    first = Sample(None, args, kwargs).tensors[0]
    stored = next(itertools.chain(module.parameters(), module.buffers()), first)
    if stored.device != first.device or (first.is_floating_point() and stored.dtype != first.dtype):
        module = copy.deepcopy(module).to(first.device, first.dtype if first.is_floating_point() else None)
    return module(*args, **kwargs)
