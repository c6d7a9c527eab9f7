"""Writes a size as a formula over the names of the inputs' axes, such as `past + seq`."""

from __future__ import annotations

from atenforge.ops.core.sizes import DERIVATIONS, Atom, Dim

_LONGEST = 80
_DEEPEST = 8


def size_name(size: Dim, depth: int = 0) -> str | None:
    """None if it depends on more than the inputs' shapes, or is too long to be of help."""
    if isinstance(size, int):
        return str(size)
    terms = []
    for product, coefficient in size.terms.items():
        is_alone = len(size.terms) == len(product) == coefficient == 1
        factors = [_atom_name(size.sizes.atoms[i], is_alone, depth) for i in product]
        if None in factors:
            return None
        terms.append((coefficient, sorted(filter(None, factors))))
    text = ""
    # What is added comes before what is subtracted, each by name, and the constant last.
    for coefficient, names in sorted(terms, key=lambda term: (not term[1], term[0] < 0, term[1])):
        scale = [str(abs(coefficient))] if abs(coefficient) != 1 or not names else []
        sign = (" - " if text else "-") if coefficient < 0 else " + " if text else ""
        text += sign + "*".join([*scale, *names])
    return text if len(text) <= _LONGEST or (size.atom and size.atom.kind == "input") else None


def _atom_name(atom: Atom, is_alone: bool, depth: int) -> str | None:
    if atom.kind == "input":
        return atom.label
    if atom.kind not in DERIVATIONS or depth == _DEEPEST:
        return None
    names = []
    for operand in atom.operands:
        if (name := size_name(operand, depth + 1)) is None:
            return None
        names.append(name)
    if atom.kind.isalpha():
        return f"{atom.kind}({', '.join(names)})"
    text = f" {atom.kind} ".join(name if name.isidentifier() or name.isdigit() else f"({name})" for name in names)
    return text if is_alone else f"({text})"
