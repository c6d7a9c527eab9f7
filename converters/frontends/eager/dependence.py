"""Tells what a value of the graph depends on: sizes alone, or the elements of the inputs too."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.ops import Dim, Sym, Tensor
from atenforge.ops.core.emitter import RANDOM_OPS
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.sizes import DERIVATIONS, Atom
from atenforge.ops.core.tensor import Node

# The shapes of their results depend on the elements of their first input. Other ops' depend on its shape.
_SHAPED_BY_DATA = op_set("Compress ConstantOfShape Loop NonMaxSuppression NonZero Range Unique")


def depends_on_data(value: Tensor) -> bool:
    """Whether two runs on inputs of the same shapes may give it different values."""
    return _reaches_data(value, through_sizes=True)


def is_about_sizes(value: Tensor) -> bool:
    """Whether it follows from sizes, be they those of tensors whose shapes depend on data."""
    return not _reaches_data(value, through_sizes=False)


def _reaches_data(value: Tensor, *, through_sizes: bool) -> bool:
    pending: list[Tensor | Atom] = list(value.parts or [value])
    seen = set(pending)
    carried: set[Tensor] = set()  # The inputs of loops' bodies, which follow from the loops' own.
    while pending:
        item = pending.pop()
        if isinstance(item, Atom):
            sources = list(_sources_of_size(item))
        elif item.node is None:
            if item.constant is None and item not in carried:
                return True
            continue
        elif item.node.op in RANDOM_OPS:
            return True
        elif item.node.op == "Shape":
            sources = list(_atoms_read(item.node)) if through_sizes else []
        else:
            carried.update(x for body in item.node.bodies() for x in body.inputs)
            sources = list(_operands(item.node))
        fresh = set(sources) - seen
        seen |= fresh
        pending += fresh
    return False


def _operands(node: Node) -> Iterator[Tensor]:
    yield from (x for x in node.inputs if x is not None)
    yield from (x for body in node.bodies() for x in body.outputs)


def _atoms(*sizes: Dim) -> Iterator[Atom]:
    return (size.sizes.atoms[i] for size in sizes if isinstance(size, Sym) for product in size.terms for i in product)


def _atoms_read(node: Node) -> Iterator[Atom]:
    assert node.inputs[0] is not None
    return _atoms(*node.inputs[0].shape[node.attributes.get("start") : node.attributes.get("end")])


def _sources_of_size(atom: Atom) -> Iterator[Tensor | Atom]:
    if atom.kind in DERIVATIONS:
        yield from _atoms(*atom.operands)
    elif atom.kind == "value":
        yield atom.operands[0]
    elif atom.kind == "dim":
        tensor, axis = atom.operands
        node = tensor.node
        if node is None or node.op in _SHAPED_BY_DATA:
            yield tensor
        elif node.op == "If":
            position = next(i for i, x in enumerate(node.outputs) if x is tensor)
            yield node.inputs[0]
            yield from _atoms(*(body.outputs[position].shape[axis] for body in node.bodies()))
        else:
            first, *others = _operands(node)
            yield from _atoms(*first.shape)
            yield from others
