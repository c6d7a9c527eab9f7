"""Which variables may still be read, and by which ways a block can be left.

A variable is *live* at a point if some path from there reads it before assigning it. Only the live ones have to be
joined after a branch or carried by a loop, and the others may hold anything.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator, Sequence

from atenforge.converters.frontends.eager.rewriting.names import binds, reads

Block = Sequence[ast.stmt]
Exit = type[ast.Return | ast.Break | ast.Continue]


@dataclasses.dataclass(frozen=True)
class Targets:
    """What is live where each way of leaving a block leads."""

    always: frozenset[str] = frozenset()  # For closures, and for the handlers of an enclosing `try`.
    after_loop: frozenset[str] = frozenset()
    next_pass: frozenset[str] = frozenset()

    def of(self, exits: set[Exit]) -> set[str]:
        live = set(self.always)
        live |= self.after_loop if ast.Break in exits else set()
        return live | self.next_pass if ast.Continue in exits else live


def blocks(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    """The blocks directly inside a statement, unless it opens a scope."""
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        for owner in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            yield from (getattr(owner, name) for name in ("body", "orelse", "finalbody") if hasattr(owner, name))


def exits(block: Block) -> set[Exit]:
    """The kinds of statement in it that leave it."""
    found: set[Exit] = set()
    for statement in block:
        if isinstance(statement, ast.Return | ast.Break | ast.Continue):
            found.add(type(statement))
        elif isinstance(statement, ast.For | ast.While):
            found |= (exits(statement.body) & {ast.Return}) | exits(statement.orelse)
        else:
            found = found.union(*map(exits, blocks(statement)))
    return found


def falls_through(block: Block) -> bool:
    """Whether its end may be reached."""
    for statement in block:
        if isinstance(statement, ast.Return | ast.Break | ast.Continue | ast.Raise):
            return False
        if isinstance(statement, ast.If) and not (falls_through(statement.body) or falls_through(statement.orelse)):
            return False
        is_endless = isinstance(statement, ast.While) and getattr(statement.test, "value", None) in (True, 1)
        if is_endless and ast.Break not in exits(statement.body):  # type: ignore[attr-defined]
            return False
    return True


def live_at_ends(block: Block, after: set[str], targets: Targets) -> set[str]:
    """What is live when the block has run, however it was left."""
    return targets.of(exits(block)) | (after if falls_through(block) else set())


def live_before(block: Block, after: set[str], targets: Targets) -> set[str]:
    for statement in reversed(block):
        after = _before(statement, after, targets) | targets.always
    return after


def within_loop(loop: ast.For | ast.While, after: set[str], targets: Targets) -> Targets:
    """One pass is enough for the fixed point: what a second pass reads first, a first one does too."""
    inner = Targets(targets.always, frozenset(after))
    first_read = live_before(loop.body, set(), inner)
    if isinstance(loop, ast.For):
        first_read = (first_read - binds([loop.target])) | reads(loop.target)
    else:
        first_read |= reads(loop.test)
    next_pass = first_read | live_before(loop.orelse, after, targets) | after | targets.always
    return dataclasses.replace(inner, next_pass=frozenset(next_pass))


def within_guarded(statement: ast.stmt, after: set[str], targets: Targets) -> Targets:
    """For `try`, `with` and `match`, whose blocks may be left at any point for a handler or for what follows."""
    handlers = [*getattr(statement, "handlers", ()), *getattr(statement, "finalbody", ())]
    rest = getattr(statement, "orelse", ())
    caught = after.union(*map(reads, [*handlers, *rest])) if handlers else set()
    return dataclasses.replace(targets, always=targets.always | caught)


def _before(statement: ast.stmt, after: set[str], targets: Targets) -> set[str]:
    if isinstance(statement, ast.Return | ast.Break | ast.Continue):
        return targets.of({type(statement)}) | reads(statement)
    if isinstance(statement, ast.Raise):
        return reads(statement)
    if isinstance(statement, ast.If):
        sides = (live_before(side, after, targets) for side in (statement.body, statement.orelse))
        return reads(statement.test).union(*sides)
    if isinstance(statement, ast.For | ast.While):
        return set(within_loop(statement, after, targets).next_pass) | reads(getattr(statement, "iter", None))
    if isinstance(statement, ast.With):
        inner = live_before(statement.body, after, targets) - binds(statement.items)
        return inner.union(*map(reads, statement.items))
    if isinstance(statement, ast.Assign) or (isinstance(statement, ast.AnnAssign) and statement.value):
        assigned = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return (after - binds(assigned)) | reads(statement)
    return after | reads(statement) | targets.of(exits([statement]))
