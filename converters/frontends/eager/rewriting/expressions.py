"""Rewrites the expressions in which Python takes a plain value from its operands.

a if c else b        ->  choose(c, lambda: a, lambda: b)
a and b, a or b      ->  and_(a, lambda: b), or_(a, lambda: b)
not a                ->  not_(a)
a == b, a in b       ->  compare(a, "Eq", b), compare(a, "In", b)
f(x)                 ->  callee(f)(x)
items[i], items[:n]  ->  item(items, i), first(items, n)
[]                   ->  list_([])
[a, *b]              ->  spread((a,), b)
[e for x in xs if c] ->  list_(each(xs, lambda _items: (when(c, lambda: (e,)) for x in _items)))
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from atenforge.converters.frontends.eager.rewriting.building import at, load, runtime, thunk
from atenforge.converters.frontends.eager.rewriting.names import in_scope

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Expressions(ast.NodeTransformer):
    def __init__(self, first_parameter: str | None, rewrite_function: Callable[[ast.FunctionDef], None]) -> None:
        self._first_parameter, self._rewrite_function = first_parameter, rewrite_function

    def test(self, node: ast.expr) -> ast.expr:
        """For an expression of which only the truth is used, so that its operands may be of any kinds."""
        if isinstance(node, ast.BoolOp) and not _is_tied_to_its_frame(*node.values[1:]):
            return self._chain(node, [at(value, runtime("truth", self.test(value))) for value in node.values])
        result: ast.expr = self.visit(node)
        return result

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self._rewrite_function(node)
        return node

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_Constant = visit_Name = visit_ClassDef

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if _is_tied_to_its_frame(*node.values[1:]):
            return self.generic_visit(node)
        return self._chain(node, [*map(self.visit, node.values)])

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _is_tied_to_its_frame(node.body, node.orelse):
            return self.generic_visit(node)
        sides = (thunk(self.visit(side)) for side in (node.body, node.orelse))
        return at(node, runtime("choose", self.test(node.test), *sides))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return at(node, runtime("not_", self.test(node.operand)))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        first, *others = node.comparators
        is_about_nothing = isinstance(first, ast.Constant) and not isinstance(first.value, int | float)
        if _is_tied_to_its_frame(*others) or (not others and (is_about_nothing or isinstance(node.ops[0], _ORDERINGS))):
            return node
        names = [ast.Constant(type(op).__name__) for op in node.ops]
        further = [part for name, operand in zip(names[1:], others, strict=True) for part in (name, thunk(operand))]
        return at(node, runtime("compare", node.left, names[0], first, *further))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "super":
            if not node.args and self._first_parameter:  # It may now be in a nested function, which has no `self`.
                node.args = [at(node, load(name)) for name in ("__class__", self._first_parameter)]
        else:
            node.func = at(node.func, runtime("callee", node.func))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Subscript(value, ast.Slice(None, ast.expr() as stop, None), ast.Load()):
                return at(node, runtime("first", value, stop))
        if not isinstance(node.ctx, ast.Load) or isinstance(node.slice, ast.Constant | ast.Slice | ast.Tuple):
            return node
        return at(node, runtime("item", node.value, node.slice))

    def visit_List(self, node: ast.List) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        if any(isinstance(item, ast.Starred) for item in node.elts):
            parts = (x.value if isinstance(x, ast.Starred) else ast.Tuple([x], ast.Load()) for x in node.elts)
            return at(node, runtime("spread", *parts))
        return node if node.elts else at(node, runtime("list_", node))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """A list that is given a name may be appended to."""
        self.generic_visit(node)
        if isinstance(node.value, ast.Tuple):
            node.value.elts = [*map(_growing, node.value.elts)]
        node.value = _growing(node.value)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        return self._comprehension(node, "list_")

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        return self._comprehension(node, "generator")

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp, result: str) -> ast.AST:
        if _is_tied_to_its_frame(node) or any(loop.is_async for loop in node.generators):
            return self.generic_visit(node)
        items: ast.expr = ast.Tuple([self.visit(node.elt)], ast.Load())
        for loop in reversed(node.generators):
            for condition in reversed(loop.ifs):
                items = at(condition, runtime("when", self.test(condition), thunk(items)))
            per_item = ast.GeneratorExp(items, [ast.comprehension(loop.target, load("_items"), [], 0)])
            items = at(loop.iter, runtime("each", self.visit(loop.iter), thunk(per_item, "_items")))
        return at(node, runtime(result, items))

    def _chain(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "and_" if isinstance(node.op, ast.And) else "or_"
        result = values[-1]
        for value in reversed(values[:-1]):
            result = at(value, runtime(name, value, thunk(result)))
        return result


def _growing(value: ast.expr) -> ast.expr:
    return at(value, runtime("list_", value)) if isinstance(value, ast.List) else value


def _is_tied_to_its_frame(*nodes: ast.expr) -> bool:
    """Whether one would mean something else inside a lambda."""
    return any(isinstance(x, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await) for x in in_scope(nodes))
