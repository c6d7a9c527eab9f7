"""Which results share memory with an argument, and how a write to such a view reaches its parent."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from atenforge.converters.engine import schemas
from atenforge.converters.engine.torch_internals import OpOverload, example_size, pytree, schema, shares_memory
from atenforge.converters.engine.variables import Variable, View
from atenforge.ops import Number, Sym, Tensor, UnsupportedError, axis, known, same_shape
from atenforge.ops.core.inference import op_set

# These return their argument, or a view of it, when they can, and a copy otherwise.
_MAY_ALIAS = op_set(
    """alpha_dropout atleast_1d atleast_2d atleast_3d broadcast_tensors cartesian_prod conj_physical contiguous dropout
    einsum feature_alpha_dropout feature_dropout flatten meshgrid ravel reshape reshape_as resolve_conj resolve_neg
    sum_to_size to to_dense type_as"""
)
_RESIZING = op_set("resize resize_as")
_UNDECLARED_VIEWS = op_set("_unsafe_view unsafe_chunk unsafe_split unsafe_split_with_sizes") | _RESIZING
_HOLDING_VALUES = op_set("_sparse_compressed_tensor_unsafe _sparse_coo_tensor_unsafe")
_ORDER_KEEPING = op_set(
    """_unsafe_view alias alpha_dropout atleast_1d atleast_2d atleast_3d contiguous detach dropout feature_alpha_dropout
    feature_dropout flatten lift_fresh positive ravel reshape reshape_as resolve_conj resolve_neg squeeze to type_as
    unflatten unsqueeze view_as"""
)
_OWN_INVERSE = op_set("_conj _neg_view adjoint conj mH mT matrix_H numpy_T swapaxes swapdims t transpose")
_CONJUGATING = op_set("_conj adjoint conj mH matrix_H")
# Where these give a view at all, it is of the same elements in the same places, whatever their dtype.
_IN_PLACE = op_set(
    """_neg_view alpha_dropout conj_physical dropout feature_alpha_dropout feature_dropout to to_dense type_as"""
)


class UnknownLayoutError(UnsupportedError):
    """A call depends on strides that the front end has not given."""


def _name(op: OpOverload) -> str:
    return str(schema(op).name).removeprefix("aten::")


@functools.cache
def aliased_parameter(op: OpOverload) -> str | None:
    """The argument whose memory the results may share."""
    if _name(op) in _HOLDING_VALUES:
        return "values"
    for parameter in schemas.parameters(op):
        undeclared = "Tensor" in parameter.type and _name(op) in _MAY_ALIAS | _UNDECLARED_VIEWS
        if undeclared or (parameter.aliased and not parameter.written):
            return parameter.name
    return None


def outgrows(op: OpOverload, source: Tensor, result: Tensor) -> bool:
    """Whether a resize may need more memory than its argument has, so that the result is no view of it."""
    return _name(op) in _RESIZING and not known(result.numel <= source.numel)


def changes_nothing(op: OpOverload, source: Tensor, result: Tensor) -> bool:
    """A reshape to the shape that a tensor has is a view, whatever its strides."""
    return _name(op) in ("flatten", "reshape", "reshape_as") and same_shape(source.shape, result.shape)


def always() -> bool:
    return True


def sharing_test(
    op: OpOverload, bound: Mapping[str, Any], source: Variable, result: torch.Tensor | None, index: int
) -> Callable[[], bool]:
    """Tells whether result `index` is a view of `source`, by making the call on tensors that have only strides."""
    if _name(op) not in _MAY_ALIAS:
        return always

    def stand_in(x: Any) -> Any:
        if isinstance(x, Variable) and x.example is None and not _depends_on_strides(op, bound):
            value = x.cell.value
            return torch.empty([n if isinstance(n, int) else 2 for n in value.shape], dtype=value.dtype, device="meta")
        if isinstance(x, Sym | Number) or (isinstance(x, Variable) and x.example is None):
            raise UnknownLayoutError(f"can't tell whether {op} made a copy, and its result or its argument is written")
        if isinstance(x, Variable) and x.example is not None:
            return hollow(x.example)
        return "meta" if isinstance(x, torch.device) else x

    @functools.cache
    def is_shared() -> bool:
        sizes = {} if result is None else {name: [*map(example_size, result.shape)] for name in ("shape", "size")}
        original = stand_in(source)
        arguments = pytree.tree_map(lambda x: original if x is source else stand_in(x), {**bound, **sizes})
        args, kwargs = schemas.split(op, arguments)
        return shares_memory(pytree.tree_leaves(op(*args, **kwargs))[index], original)

    return is_shared


def sparse_sharing_test(op: OpOverload) -> Callable[[], bool]:
    """The schemas don't say which sparse results are views: a transpose is one only in some layouts."""

    def is_shared() -> bool:
        if _name(op) != "to_dense":
            raise UnsupportedError("a tensor is written to that may share memory with a sparse one: write to a clone")
        return False

    return is_shared


def _depends_on_strides(op: OpOverload, bound: Mapping[str, Any]) -> bool:
    return _name(op) not in _IN_PLACE or bound.get("memory_format") not in (None, torch.preserve_format)


def hollow(example: torch.Tensor) -> torch.Tensor:
    """A tensor with no data, and the sizes and strides that `example` had for the example inputs."""
    sizes, strides = ([example_size(n) for n in numbers] for numbers in (example.shape, example.stride()))
    tensor = torch.empty_strided(sizes, strides, dtype=example.dtype, device="meta")
    return tensor.conj() if example.is_conj() else tensor


def view_of(
    op: OpOverload, bound: Mapping[str, Any], take: Callable[[Tensor], Tensor], is_shared: Callable[[], bool]
) -> View:
    name = _name(op)
    restore = Tensor.conj if name in _CONJUGATING else operator.neg if name == "_neg_view" else _unchanged
    return View(take, _put_back(op, bound, take), _unchanged if name in _IN_PLACE else take, restore, is_shared)


def _unchanged(x: Tensor) -> Tensor:
    return x


def _put_back(
    op: OpOverload, bound: Mapping[str, Any], take: Callable[[Tensor], Tensor]
) -> Callable[[Tensor, Tensor], Tensor] | None:
    """The inverse of a view, as (parent, new view) -> new parent."""
    name = _name(op)
    if name in _ORDER_KEEPING or op is torch.ops.aten.view.default:
        return lambda parent, view: parent.g.reshape(view, parent.shape)
    if name in _OWN_INVERSE:
        return lambda parent, view: take(view)
    if name == "permute":
        return lambda parent, view: parent.g.permute(view, _inverse(bound["dims"]))
    if name in ("select", "slice", "narrow"):
        return lambda parent, view: _put_along(parent, bound["dim"], view, take)
    return _COMPLEX_VIEWS.get(name)


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=lambda i: order[i] % len(order))


def _put_along(parent: Tensor, dim: int, view: Tensor, take: Callable[[Tensor], Tensor]) -> Tensor:
    """ScatterND copies whole rows, so only the positions along `dim` are indexed."""
    g, dim = parent.g, axis(dim, parent.rank)
    rows = g.reshape(take(g.positions(parent, dim)), [-1, 1])
    view = view if view.rank == parent.rank else g.unsqueeze(view, dim)
    if view.is_empty:
        return parent
    return g.movedim(g.op.ScatterND(g.movedim(parent, dim, 0), rows, g.movedim(view, dim, 0)), 0, dim)


_COMPLEX_VIEWS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "real": lambda parent, view: parent.g.complex(view, parent.imag) if parent.is_complex else view,
    "imag": lambda parent, view: parent.g.complex(parent.real, view),
    "view_as_real": lambda parent, view: parent.g.unpack(view),
    "view_as_complex": lambda parent, view: parent.g.pack(view),
}
