"""Rewrites a function's `if`, `for`, `while` and `assert` into calls that take their blocks as nested functions.

    if c:                     def _then(): nonlocal y, t; t = f(x); y = t + 1
        t = f(x)              def _else(): nonlocal y, t; y = x
        y = t + 1      ->     if_(c, _then, _else, ("t",), ("t",))
    else:
        y = x

The function's variables thereby become closure cells, which the engine can save, restore and join. The names in quotes
are those that are dead when a side ends.

A nested function can't leave the one around it. So `return`, `break` and `continue` set flags, and what follows them
runs `unless_` a flag is set. Where one side of an `if` always leaves, what follows moves into the other side instead,
which saves a second branch.
"""

from __future__ import annotations

import ast
import dataclasses
import itertools
from collections.abc import Sequence

from atenforge.converters.frontends.eager.rewriting import liveness, names
from atenforge.converters.frontends.eager.rewriting.building import (
    assign,
    at,
    function,
    load,
    name_list,
    never,
    runtime,
    signature,
    thunk,
)
from atenforge.converters.frontends.eager.rewriting.expressions import Expressions
from atenforge.converters.frontends.eager.rewriting.liveness import Block, Exit, Targets, exits, falls_through

_RESULT, _RETURNED = "_result_", "_returned_"
# Each move nests one If deeper, and a file can hold only so many.
_MOST_MOVES = 6


@dataclasses.dataclass(frozen=True)
class _Loop:
    stopped: str  # The flag that ends it.
    skipping: str  # The flag that ends its current pass.


@dataclasses.dataclass(frozen=True)
class _Context:
    targets: Targets
    loops: tuple[_Loop, ...] = ()
    moves: int = 0

    def flags(self, kind: Exit) -> list[str]:
        """Those that a way of leaving sets."""
        if kind is ast.Return:
            return [_RETURNED, *(flag for loop in self.loops for flag in (loop.stopped, loop.skipping))]
        return [self.loops[-1].skipping, *[self.loops[-1].stopped] * (kind is ast.Break)]

    @property
    def has_left(self) -> str:
        """The flag that tells whether the rest of the current block is skipped."""
        return self.loops[-1].skipping if self.loops else _RETURNED


def rewrite_function(definition: ast.FunctionDef | ast.Lambda) -> None:
    parameters = [*definition.args.posonlyargs, *definition.args.args]
    expressions = Expressions(parameters[0].arg if parameters else None, rewrite_function)
    if isinstance(definition, ast.Lambda):
        definition.body = expressions.visit(definition.body)
    elif _must_keep_its_frame(definition):
        definition.body = [*map(expressions.visit, definition.body)]
    else:
        definition.body = _Statements(definition, expressions).body()


def _must_keep_its_frame(definition: ast.FunctionDef) -> bool:
    """Its statements then stay as they are, and their conditions stay sites."""
    for node in names.in_scope(definition.body):
        if isinstance(node, ast.Yield | ast.YieldFrom) or exits(getattr(node, "finalbody", ())):
            return True
        match node:
            case ast.Call(ast.Name("locals" | "eval" | "exec")) | ast.Call(ast.Name("vars"), []):
                return True
    return False


class _Statements:
    def __init__(self, definition: ast.FunctionDef, expressions: Expressions) -> None:
        self._definition, self._expressions = definition, expressions
        self._globals = names.declared(definition.body, ast.Global)
        self._nonlocals = names.declared(definition.body, ast.Nonlocal)
        self._numbers = itertools.count()

    def body(self) -> list[ast.stmt]:
        definition = self._definition
        statements = [*definition.body, at(definition.body[-1], ast.Return(None))]
        own = (names.binds(statements) | {_RESULT}) - self._globals - self._nonlocals
        context = _Context(Targets(frozenset(names.captured(statements) | self._nonlocals)))
        opening: list[ast.stmt] = [
            *self._declarations(self._nonlocals),
            never(ast.Assign([ast.Name(name, ast.Store()) for name in sorted(own)], ast.Constant(None))),
            assign(_RETURNED, False),
        ]
        rewritten = self._block(statements, set(), context)
        return [*(at(definition, x) for x in opening), *rewritten, at(statements[-1], ast.Return(load(_RESULT)))]

    def _block(self, block: Block, after: set[str], context: _Context) -> list[ast.stmt]:
        block, context = _with_rest_moved(block, context)
        # Liveness is read from the statements before they are changed.
        lives = [after]
        for statement in reversed(block[1:]):
            lives.insert(0, liveness.live_before([statement], lives[0], context.targets))
        rewritten: list[ast.stmt] = []
        left_by: set[Exit] = set()
        for start, end in _segments(block):
            segment, new_exits = block[start:end], exits(block[start:end])
            assigned = self._assigned(segment, context)
            dead = self._dead(segment, liveness.live_at_ends(segment, lives[end - 1], context.targets))
            skipped_dead = self._dead(segment, context.targets.of(left_by))
            body = [x for i in range(start, end) for x in self._statement(block[i], lives[i], context)]
            if ast.Return in left_by:
                assigned, body = assigned | {_RESULT}, [*_without_a_result(segment[0]), *body]
            if left_by:
                rest = self._function("rest", segment[0], assigned, body)
                skip = self._function("skip", segment[0], assigned, [])
                call = runtime("unless_", load(context.has_left), load(rest.name), load(skip.name), dead, skipped_dead)
                body = [rest, skip, at(segment[0], ast.Expr(call))]
            rewritten += body
            left_by |= new_exits
        return rewritten

    def _statement(self, statement: ast.stmt, after: set[str], context: _Context) -> list[ast.stmt]:
        match statement:
            case ast.If():
                return self._if(statement, after, context)
            case ast.For() | ast.While():
                return self._loop(statement, after, context)
            case ast.Return() | ast.Break() | ast.Continue():
                return self._exit(statement, context)
            case ast.Assert(test, message):
                error = ast.Raise(ast.Call(load("AssertionError"), [message] if message else [], []), None)
                check = self._if(at(statement, ast.If(ast.UnaryOp(ast.Not(), test), [error], [])), after, context)
                return [at(statement, ast.If(load("__debug__"), check, []))]
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
                return [at(statement, ast.Pass())]
            case ast.AnnAssign(target, _, ast.expr() as value):  # A nonlocal name can't be annotated.
                return [self._expressions.visit(at(statement, ast.Assign([target], value)))]
        if any(liveness.blocks(statement)):
            return [self._compound(statement, after, context)]
        return [self._expressions.visit(statement)]

    def _exit(self, statement: ast.Return | ast.Break | ast.Continue, context: _Context) -> list[ast.stmt]:
        steps = [assign(flag, True) for flag in context.flags(type(statement))]
        if isinstance(statement, ast.Return):
            steps.insert(0, assign(_RESULT, statement.value and self._expressions.visit(statement.value)))
        return [at(statement, step) for step in steps]

    def _if(self, statement: ast.If, after: set[str], context: _Context) -> list[ast.stmt]:
        sides = (statement.body, statement.orelse)
        both = [*statement.body, *statement.orelse]
        assigned = self._assigned(both, context)
        dead = [self._dead(both, liveness.live_at_ends(side, after, context.targets)) for side in sides]
        then, otherwise = (
            self._function(name, statement, assigned, self._block(side, after, context))
            for name, side in zip(("then", "else"), sides, strict=True)
        )
        call = runtime("if_", self._expressions.test(statement.test), load(then.name), load(otherwise.name), *dead)
        return [then, otherwise, at(statement.test, ast.Expr(call))]

    def _loop(self, statement: ast.For | ast.While, after: set[str], context: _Context) -> list[ast.stmt]:
        number = next(self._numbers)
        loop = _Loop(f"_stopped_{number}", f"_skipping_{number}")
        targets = liveness.within_loop(statement, after, context.targets)
        inner = _Context(targets, (*context.loops, loop), context.moves)
        header = statement.target if isinstance(statement, ast.For) else statement.test
        leaves = exits(statement.body)
        assigned = self._assigned([header, *statement.body], inner) - {loop.skipping}
        dead = self._dead([header, *statement.body], set(targets.next_pass))
        finish = self._unless(loop.stopped, statement.orelse, after, context) if statement.orelse else []
        steps = [assign(loop.skipping, False), *self._block(statement.body, set(targets.next_pass), inner)]
        if ast.Return in leaves:
            steps = [*_without_a_result(statement), *steps]
        stopped = thunk(load(loop.stopped)) if leaves - {ast.Continue} else ast.Constant(None)
        if isinstance(statement, ast.For):
            steps.insert(0, ast.Assign([self._expressions.visit(statement.target)], load("_item_")))
            body = self._function("body", statement, assigned, steps, "_item_")
            helpers = [body]
            call = runtime("for_", self._expressions.visit(statement.iter), load(body.name), stopped, dead)
        else:
            test = self._function("test", statement, assigned, [ast.Return(self._expressions.test(statement.test))])
            body = self._function("body", statement, assigned, steps)
            helpers = [test, body]
            call = runtime("while_", load(test.name), load(body.name), stopped, dead)
        return [at(statement, assign(loop.stopped, False)), *helpers, at(statement, ast.Expr(call)), *finish]

    def _unless(self, flag: str, block: list[ast.stmt], after: set[str], context: _Context) -> list[ast.stmt]:
        """For the `else` of a loop or a `try`."""
        anywhere = after | context.targets.of({ast.Break, ast.Continue})
        return self._if(at(block[0], ast.If(load(flag), [], block)), anywhere, context)

    def _compound(self, statement: ast.stmt, after: set[str], context: _Context) -> ast.stmt:
        """`with`, `try` and `match` stay what they are."""
        inner = dataclasses.replace(context, targets=liveness.within_guarded(statement, after, context.targets))
        may_skip_else = bool(exits(getattr(statement, "body", ())))
        for block in liveness.blocks(statement):
            if block and may_skip_else and block is getattr(statement, "orelse", None):
                block[:] = self._unless(context.has_left, list(block), after, inner)
            elif block:
                block[:] = self._block(block, after, inner)
        for item in getattr(statement, "items", ()):
            self._expressions.visit(item)
        if isinstance(statement, ast.Match):
            statement.subject = self._expressions.visit(statement.subject)
        return statement

    def _assigned(self, nodes: Sequence[ast.AST], context: _Context) -> set[str]:
        """With the flags that leaving it sets."""
        leaves = exits([node for node in nodes if isinstance(node, ast.stmt)])
        flags = {flag for kind in leaves for flag in context.flags(kind)}
        return (names.binds(nodes) - self._globals) | flags | ({_RESULT} if ast.Return in leaves else set())

    def _dead(self, nodes: Sequence[ast.AST], live: set[str]) -> ast.Constant:
        return name_list(names.binds(nodes) - live - self._globals)

    def _function(
        self, role: str, place: ast.stmt, assigned: set[str], body: Block, *parameters: str
    ) -> ast.FunctionDef:
        name = f"_{role}_{next(self._numbers)}"
        return at(place, function(name, signature(*parameters), [*self._declarations(assigned), *body]))

    def _declarations(self, nonlocals: set[str]) -> list[ast.stmt]:
        kinds = ((ast.Global, self._globals), (ast.Nonlocal, nonlocals))
        return [kind(sorted(declared)) for kind, declared in kinds if declared]


def _without_a_result(place: ast.stmt) -> list[ast.stmt]:
    """For code that runs only if no `return` was reached, and so may write to what one would have returned."""
    return [at(place, assign(_RESULT, None)), at(place, ast.Delete([ast.Name(_RESULT, ast.Del())]))]


def _with_rest_moved(block: Block, context: _Context) -> tuple[Block, _Context]:
    """Drops what can't be reached, and moves what follows an `if` into the one side that reaches it."""
    for position, statement in enumerate(block):
        rest = block[position + 1 :]
        if not falls_through([statement]):
            return block[: position + 1], context
        if isinstance(statement, ast.If) and rest and exits([statement]) and context.moves < _MOST_MOVES:
            open_sides = [side for side in (statement.body, statement.orelse) if falls_through(side)]
            if len(open_sides) == 1:
                open_sides[0] += rest
                return block[: position + 1], dataclasses.replace(context, moves=context.moves + 1)
    return block, context


def _segments(block: Block) -> list[tuple[int, int]]:
    """Each ends with a statement that may leave the block, or with the block."""
    ends = [position + 1 for position, statement in enumerate(block[:-1]) if exits([statement])]
    return list(itertools.pairwise([0, *ends, len(block)])) if block else []
