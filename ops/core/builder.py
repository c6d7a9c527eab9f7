"""The builder that lowerings are handed. This top layer adds control flow and run-time checks."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from atenforge.ops.core.arithmetic import Arithmetic, Operand
from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.folding import FOLD_LIMIT
from atenforge.ops.core.registry import lowerings
from atenforge.ops.core.results import Mutating
from atenforge.ops.core.sizes import Dim, Sym, axis, same
from atenforge.ops.core.targets import Target
from atenforge.ops.core.tensor import Graph, Like, Tensor
from atenforge.ops.core.unrolling import unroll

# Starts the name of a node that fails on purpose. A runtime quotes that name in its error.
CHECK_LABEL = "Check failed: "


class Builder(Arithmetic):
    """Builds one ONNX graph from typed values. Its other layers: `Emitter`, `Values`, `Movement`, `Arithmetic`."""

    def __init__(self, target: Target, *, legalized: bool = True, optimized: bool = True) -> None:
        super().__init__(target, legalized=legalized, optimized=optimized)
        lowerings()  # Importing the families registers the expansions and repairs that the legalizer needs.
        self._mutated: dict[str, Tensor] = {}
        self._loop_bodies: set[Graph] = set()
        self._stacks: dict[Tensor, tuple[Sequence[Tensor], int]] = {}  # What unrolled loops stacked, and along what.

    def mutate(self, argument: str, value: Tensor) -> None:
        """Kept for lowerings that were written before `Mutating`, which says the same in the result."""
        self._mutated[argument] = value

    def call_lowering(self, lowering: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        outer, self._mutated = self._mutated, {}
        try:
            result = lowering(self, *args, **kwargs)
            return Mutating(result, self._mutated) if self._mutated else result
        finally:
            self._mutated = outer

    def guard(self, x: Tensor, condition: Operand, message: str) -> Tensor:
        """`x`, in a graph whose run fails, quoting `message`, unless `condition` holds."""
        if condition is True:
            return x
        if condition is False:
            raise UnsupportedError(message)
        if x.parts:
            return self.complex(*(self.guard(part, condition, message) for part in x.parts))
        holds = self.reshape(self.tensor(condition, torch.bool), [])
        if self.target.guard:
            return self.target.guard(self, x, holds, CHECK_LABEL + message)
        # ONNX has no assertion, but an index out of bounds is an error.
        index = (~holds).to(torch.int64)
        inputs = [self.unsqueeze(x, 0), index]
        return self.append("Gather", inputs, {}, [Like(x.dtype, x.shape)], label=CHECK_LABEL + message)[0]

    def cond(
        self, condition: Operand, then: Callable[[], Sequence[Tensor]], otherwise: Callable[[], Sequence[Tensor]]
    ) -> list[Tensor]:
        """Runs one of two branches, whose results agree in dtype and rank."""
        flag = self.reshape(self.tensor(condition, torch.bool), [])
        if flag.constant is not None:
            return list(then() if flag.constant.item() else otherwise())
        outer_atoms = len(self.sizes.atoms)
        with self._subgraph() as first:
            results = list(then())
            first.outputs = _flatten(results)
        with self._subgraph() as second:
            others = list(otherwise())
            second.outputs = _flatten(others)
        if [(x.dtype, x.rank) for x in results] != [(x.dtype, x.rank) for x in others]:
            raise UnsupportedError(f"the branches of a conditional give different types: {results} and {others}")
        outs = [
            Like(
                a.dtype, [_outer(p, outer_atoms) if same(p, q) else None for p, q in zip(a.shape, b.shape, strict=True)]
            )
            for a, b in zip(first.outputs, second.outputs, strict=True)
        ]
        return self._regroup(results, self.append("If", [flag], {"then_branch": first, "else_branch": second}, outs))

    def loop(
        self,
        body: Callable[..., Sequence[Tensor]],
        state: Sequence[Tensor],
        *,
        count: Dim | None = None,
        while_: Callable[..., Operand] | None = None,
        reshaping: Sequence[int] = (),
        enough: int | None = None,
    ) -> list[Tensor]:
        """Repeats `state = body(i, *state)`, at most `count` times and while `while_(*state)` holds.

        Each state keeps its dtype and shape, but those at the positions `reshaping` only their rank. Whatever the
        body returns beyond the state is stacked over the iterations, and returned after the final state.

        For a target that has no loops, a short one whose steps can be counted now becomes straight code. So `body`
        may be called more than once, and `i` may be an int. If `while_` only saves time, `enough` says how many steps
        always do, and straight code takes that many with no test.
        """
        if self._unrolls(state):
            steps, test = (count, while_) if enough is None else (enough, None)
            if not isinstance(steps, Sym):
                step, going_on = functools.partial(_step, body), functools.partial(self._going_on, test)
                if unrolled := unroll(self, step, state, steps, going_on):
                    final, columns = unrolled
                    return [*final, *(self._stack_steps(column, 0) for column in columns)]
        return self.rolled_loop(body, state, count=count, while_=while_, reshaping=reshaping)

    def rolled_loop(
        self,
        body: Callable[..., Sequence[Tensor]],
        state: Sequence[Tensor],
        *,
        count: Dim | None = None,
        while_: Callable[..., Operand] | None = None,
        reshaping: Sequence[int] = (),
    ) -> list[Tensor]:
        """`loop` as a `Loop` on every target. It calls `body` once."""
        going_on = functools.partial(self._going_on, while_)
        inputs = [None if count is None else self.tensor(count, torch.int64), going_on(state), *_flatten(state)]
        likes = [
            Like(part.dtype, [None] * x.rank if i in reshaping else x.shape)
            for i, x in enumerate(state)
            for part in x.parts or [x]
        ]
        outer_atoms = len(self.sizes.atoms)
        with self._subgraph() as graph:
            graph.inputs = [self.value(like) for like in (Like(torch.int64, ()), Like(torch.bool, ()), *likes)]
            self._loop_bodies.add(graph)
            results = _step(body, self.size_from(graph.inputs[0], low=0), self._regroup(state, graph.inputs[2:]))
            graph.outputs = [going_on(results[: len(state)]) if while_ else graph.inputs[1], *_flatten(results)]
        steps = None if while_ or count is None else self.sizes.max(count, 0)
        stacked = [
            Like(x.dtype, [steps, *(_outer(size, outer_atoms) for size in x.shape)])
            for x in _flatten(results[len(state) :])
        ]
        outputs = list(self.append("Loop", inputs, {"body": graph}, likes + stacked))
        # After no iteration at all, the runtime doesn't know the sizes of what it would have stacked.
        for i in range(len(likes), len(outputs)):
            if not outputs[i].is_static:
                like = Like(outputs[i].dtype, outputs[i].shape)
                outputs[i] = self.op.Reshape(outputs[i], outputs[i].shape, allowzero=1, out=like)
        return self._regroup(results, outputs)

    def take(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        """The steps of an unrolled loop read their entries of a small table here, and not in the file."""
        if self.target.has_loops or x.constant is None or index.constant is None or index.rank:
            return super().take(x, dim, index)
        table, position = x.constant, int(index.constant)
        if table.numel() > FOLD_LIMIT or not 0 <= position < table.shape[dim] or not self._optimized:
            return super().take(x, dim, index)
        return self.constant(table.select(dim, position))

    def permute(self, x: Tensor, order: Iterable[int]) -> Tensor:
        """Moving only the axis of an unrolled loop's steps takes no Transpose: they are stacked there instead."""
        if x not in self._stacks:
            return super().permute(x, order)
        (column, along), order = self._stacks[x], [axis(dim, x.rank) for dim in order]
        others = [dim for dim in order if dim != along]
        return self._stack_steps(column, order.index(along)) if others == sorted(others) else super().permute(x, order)

    def _stack_steps(self, column: Sequence[Tensor], dim: int) -> Tensor:
        stacked = self.stack(column, dim)
        self._stacks[stacked] = column, dim
        return stacked

    def _unrolls(self, state: Sequence[Tensor]) -> bool:
        """Not if the work leaves the device all the same: inside another loop, or in a dtype that it lacks."""
        if self.target.has_loops:
            return False
        if not self.target.has_float64 and any(x.real.dtype == torch.float64 for x in state):
            return False
        graph: Graph | None = self.graph
        while graph is not None and graph not in self._loop_bodies:
            graph = graph.parent
        return graph is None

    def _going_on(self, while_: Callable[..., Operand] | None, state: Sequence[Tensor]) -> Tensor:
        return self.reshape(self.tensor(while_(*state) if while_ else True, torch.bool), [])

    @contextlib.contextmanager
    def _subgraph(self) -> Iterator[Graph]:
        outer = self.graph
        self.graph = Graph(outer)
        try:
            yield self.graph
        finally:
            self.graph = outer

    def _regroup(self, pattern: Sequence[Tensor], flat: Sequence[Tensor]) -> list[Tensor]:
        parts = iter(flat)
        return [self.complex(next(parts), next(parts)) if x.is_complex else next(parts) for x in pattern]


def _step(body: Callable[..., Sequence[Tensor]], index: Dim, state: Sequence[Tensor]) -> list[Tensor]:
    results = list(body(index, *state))
    carried = results[: len(state)]
    if [(x.dtype, x.rank) for x in carried] != [(x.dtype, x.rank) for x in state]:
        raise UnsupportedError(f"a loop changes the type of its state, from {list(state)} to {carried}")
    return results


def _flatten(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [part for x in tensors for part in x.parts or [x]]


def _outer(size: Dim, outer_atoms: int) -> Dim | None:
    """`size`, unless it was born in a subgraph and means nothing outside."""
    inner = isinstance(size, Sym) and any(i >= outer_atoms for product in size.terms for i in product)
    return None if inner else size
