"""PyTorch's type promotion, applied round a lowering so that its body sees one dtype."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import torch

from atenforge.ops.core.dtypes import HALVES, complex_of, is_integral, opmath
from atenforge.ops.core.numbers import Scalar, scalar_dtype
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

# A tensor parameter that takes no part in promotion: an index, a mask, a length.
Unpromoted: TypeAlias = Annotated[Tensor, "unpromoted"]


@dataclasses.dataclass(frozen=True)
class Promotion:
    """Parameters annotated `Tensor` arrive in their common dtype, also where the caller gave a scalar.

    With `widen`, half precision arrives as float32 and the results are rounded back once, as in PyTorch's kernels.
    """

    widen: bool = True
    int_to_float: bool = False
    bool_to_long: bool = False

    def dtype(self, operands: Iterable[Tensor | Scalar]) -> torch.dtype:
        dtype = result_type(*operands)
        if self.int_to_float and is_integral(dtype):
            return torch.get_default_dtype()
        return torch.int64 if self.bool_to_long and dtype == torch.bool else dtype


PROMOTE = Promotion()
INT_TO_FLOAT = Promotion(int_to_float=True)
BOOL_TO_LONG = Promotion(bool_to_long=True)
# For comparisons, selections and bodies of a single kernel, which gain nothing from float32.
NO_OPMATH = Promotion(widen=False)


def result_type(*operands: Tensor | Scalar) -> torch.dtype:
    """`torch.result_type`: 0-d tensors, and then scalars, count only if they are of a higher category."""
    tiers: list[torch.dtype | None] = [None, None, None]
    for x in operands:
        tier, dtype = (int(x.rank == 0), x.dtype) if isinstance(x, Tensor) else (2, _default_dtype(x))
        tiers[tier] = torch.promote_types(tiers[tier] or dtype, dtype)
    return functools.reduce(lambda lower, higher: _combine(higher, lower), filter(None, reversed(tiers)))


def _default_dtype(scalar: Scalar) -> torch.dtype:
    dtype = scalar_dtype(scalar)
    if is_integral(dtype):
        return dtype
    return complex_of(torch.get_default_dtype()) if dtype.is_complex else torch.get_default_dtype()


def _combine(higher: torch.dtype, lower: torch.dtype) -> torch.dtype:
    if torch.can_cast(lower, higher):
        return higher
    return complex_of(higher) if higher.is_floating_point else lower


def promoted(body: Callable[..., Any], promotion: Promotion) -> Callable[..., Any]:
    @functools.cache
    def operand_slots() -> list[tuple[int, str]]:
        # These aliases are strings, which `| None` can't be applied to.
        aliases = dict.fromkeys(("Dim", "Number", "Scalar", "Sym"), object)
        hints = typing.get_type_hints(body, localns=aliases, include_extras=True)
        names = list(inspect.signature(body).parameters)[1:]
        return [(position, name) for position, name in enumerate(names) if _is_operand(hints.get(name))]

    @functools.wraps(body)
    def lowering(g: Builder, *args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        slots = [key for slot in operand_slots() for key in slot if given.get(key) is not None]
        dtype = promotion.dtype(x for key in slots for x in _listed(given[key]))
        compute = opmath(dtype) if promotion.widen else dtype

        def convert(x: Any) -> Any:
            if isinstance(x, list | tuple):
                return [convert(item) for item in x]
            # A scalar keeps float32's precision beside a half tensor; a tensor is rounded to the result's first.
            return g.tensor(x.to(dtype) if isinstance(x, Tensor) and x.rank else x, compute)

        given |= {key: convert(given[key]) for key in slots}
        result = body(g, *(given[i] for i in range(len(args))), **{name: given[name] for name in kwargs})
        if compute == dtype:
            return result
        return narrow(result, dtype) if isinstance(result, Tensor) else [narrow(x, dtype) for x in result]

    return lowering


def _is_operand(hint: Any) -> bool:
    if typing.get_origin(hint) is Annotated:
        return False
    return hint is Tensor or any(map(_is_operand, typing.get_args(hint)))


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else [value]


def narrow(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Rounds a float32 result to half precision. A lone node between two casts becomes one half node, which rounds
    the same and is what a GPU wants."""
    if x is None or x.is_integral:
        return x
    if x.is_complex or dtype not in HALVES:
        return x.to(complex_of(dtype.to_real()) if x.is_complex else dtype.to_real())
    node = x.node
    if node and node.op != "Cast" and len(node.outputs) == 1 and x.g.runs(node.op, dtype):
        halves = [_unwidened(operand, dtype) for operand in node.inputs]
        if all(half is not None for half in halves) and any(
            half is not None and half.dtype == dtype for half in halves
        ):
            return x.g.emit(node.op, halves, node.attributes, [Like(dtype, x.shape)])[0]
    return x.to(dtype)


def _unwidened(x: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    if x is None or x.is_integral:
        return x
    if x.constant is not None:
        return x.to(dtype) if torch.equal(x.constant.to(dtype).to(x.dtype), x.constant) else None
    source = x.node.inputs[0] if x.node and x.node.op == "Cast" else None
    return source if source is not None and source.dtype == dtype else None
