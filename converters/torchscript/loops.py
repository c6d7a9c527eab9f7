"""prim::Loop. A short loop with a known count is unrolled, and any other becomes ONNX's Loop."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn

from atenforge.converters.torchscript import numbers, runs
from atenforge.converters.torchscript.branches import as_condition
from atenforge.converters.torchscript.evaluator import Abandoned, Evaluator, is_unknown
from atenforge.converters.torchscript.forms import Form, Held, Joiner, MismatchError, flatten
from atenforge.converters.torchscript.handlers import handles
from atenforge.converters.torchscript.ir import Node
from atenforge.converters.torchscript.memory import Checkpoint, Places, contents, fill
from atenforge.converters.torchscript.runs import Packed
from atenforge.converters.torchscript.values import Jump, Outputs, Raised, Run, scalar_kind
from atenforge.converters.variables import Cell, Variable
from atenforge.ops import Dim, Tensor, UnsupportedError, known, same

# Copies of a body that computes with tensors, counting those that enclosing loops make.
MAX_UNROLLED = 256
_ALWAYS_UNROLLED = 8
# A body without tensors leaves no nodes, and what follows may need its results as constants.
_MAX_UNROLLED_WITHOUT_TENSORS = 10_000
_FOREVER = 2**63 - 1  # The count of a `while` loop.


@handles("prim::Loop")
def loop(ev: Evaluator, node: Node, count: Dim, going: Any, *state: Any) -> Outputs:
    done, peeled, roll_at = 0, False, _when_to_roll(ev, node, count)
    while as_condition(going) is not False and not known(count <= done):
        if going is not True or not isinstance(count, int):
            try:
                return _roll(ev, node, count, done, [going, *state])
            except MismatchError:
                if peeled:
                    raise
            # A first pass often turns None, or an empty tensor, into what the others keep.
            ev.require(numbers.every([going, count > done]), "this loop was exported to run at least once")
            peeled = True
        elif done == roll_at and (rolled := _try_to_roll(ev, node, count, done, state)) is not None:
            return rolled
        outer = ev.repeats
        ev.repeats *= count if isinstance(count, int) and count < _FOREVER else _ALWAYS_UNROLLED
        try:
            going, *rest = ev.run(node.blocks[0], [done, *state])
        finally:
            ev.repeats = outer
        if is_unknown(going):
            raise Abandoned
        done, state = done + 1, tuple(rest)
    return Outputs(state)


def _when_to_roll(ev: Evaluator, node: Node, count: Dim) -> int:
    """After how many passes a loop that could be unrolled further is better made an ONNX Loop."""
    operators = (inner.op for inner in node.blocks[0].walk() if inner.op and "Tensor" in inner.signature)
    limit = MAX_UNROLLED if any(operators) else _MAX_UNROLLED_WITHOUT_TENSORS
    if not isinstance(count, int) or count == _FOREVER:
        return max(limit // ev.repeats, _ALWAYS_UNROLLED)
    return 0 if count > _ALWAYS_UNROLLED and count * ev.repeats > limit else count


def _try_to_roll(ev: Evaluator, node: Node, count: int, done: int, state: Sequence[Any]) -> Outputs | None:
    """None if the body needs to know which pass it is in."""
    reported = len(ev.problems)
    try:
        return _roll(ev, node, count, done, [True, *state])
    except (UnsupportedError, Abandoned):
        del ev.problems[reported:]
        return None


def _roll(ev: Evaluator, node: Node, count: Dim, done: int, initial: list[Any]) -> Outputs:
    """Leaves everything as it was if it raises."""
    with ev.memory.checkpoint([*ev.reachable_from(node), *initial]) as start:
        rolling = _Rolling(ev, node, start, initial)
        while True:
            try:
                return rolling.attempt(count, done)
            except _Again:
                start.restore()
            except _Inspected as inspected:
                start.restore()
                if inspected.key not in rolling.appended:
                    raise
                rolling.carry([inspected.key])
            except Raised as raised:
                start.restore()
                entering = numbers.every([initial[0], count > done])
                if entering is True:
                    raise
                ev.require(numbers.negation(entering), raised.message)
                return Outputs(initial[1:])
            except Exception:
                start.restore()
                raise


class _Again(Jump):
    """The body changes more than was assumed."""


@dataclasses.dataclass
class _Inspected(Jump):
    """The body does more with a list than append to it."""

    key: int


@dataclasses.dataclass(eq=False)
class _EarlierItems(Run):
    """What a list holds at the start of a pass, while it is assumed that the body doesn't look."""

    key: int

    @property
    def length(self) -> NoReturn:
        raise _Inspected(self.key)

    def item(self, index: Dim) -> NoReturn:
        raise _Inspected(self.key)

    def packed(self) -> NoReturn:
        raise _Inspected(self.key)


class _Rolling:
    """Finds a loop's state by trial. It first assumes that the body changes nothing, and assumes less each time that
    the body's results don't fit. The state is the condition, the loop's own values, and the places that it writes."""

    def __init__(self, ev: Evaluator, node: Node, start: Checkpoint, initial: list[Any]) -> None:
        self.ev, self.node, self.start, self.initial = ev, node, start, initial
        self.joiner = Joiner(ev.g, ev.memory, ev.layouts)
        self.written: Places = {}
        # The lists among them that may be only appended to. ONNX stacks such items without copying the earlier ones.
        self.appended: Places = {}
        self.stale: Places = {}
        self.seen: dict[tuple[str, int], list[Held]] = {}  # What the trials so far left in each part of the state.

    def attempt(self, count: Dim, done: int) -> Outputs:
        g, joiner = self.ev.g, self.joiner
        carried = {key: place for key, place in self.written.items() if key not in self.appended}
        first = self._hold(self.initial, carried)
        forms = self._forms(first)
        assumed = self._key(forms)
        before = {key: contents(items) for key, items in self.appended.items()}
        added: dict[int, list[Held]] = {}

        def body(index: Dim, *tensors: Tensor) -> list[Tensor]:
            values = self._install(forms, tensors, carried)
            for key, items in self.appended.items():
                items[:] = [_EarlierItems(key)]
            last = self._hold(self._run(index + done, values[1:]), carried)
            for slot, held in last.items():
                self.seen.setdefault(slot, []).append(held)
            forms[:] = self._forms(first)
            if self._found_more_writes() | (self._key(forms) != assumed):
                raise _Again
            added.update({key: self._added(key) for key in self.appended})
            rows = [g.stack([joiner.packed(item).stacked() for item in items], 0) for items in added.values()]
            return flatten(forms, list(last.values())) + rows

        state = flatten(forms, list(first.values()))
        going = self.initial[0]
        results = g.loop(
            body,
            state,
            count=None if same(count, _FOREVER) and (forms[0].shapes() or going is not True) else count - done,
            while_=(lambda flag, *_: flag) if forms[0].shapes() else None if going is True else lambda *_: going,
            reshaping=range(len(state)),
        )
        self.start.restore()
        values = self._install(forms, results[: len(state)], carried)
        for (key, items), rows in zip(added.items(), results[len(state) :], strict=True):
            self.appended[key][:] = [*before[key], self._stacked_run(rows, items)]
        return Outputs(values[1:])

    def carry(self, lists: Sequence[int]) -> None:
        """Makes lists that were thought to be only appended to part of the state."""
        self.appended = {key: items for key, items in self.appended.items() if key not in lists}
        self.seen = {}  # It may hold their `_EarlierItems`.

    def _run(self, index: Dim, state: list[Any]) -> list[Any]:
        reported = len(self.ev.problems)
        try:
            results = self.ev.run(self.node.blocks[0], [index, *state])
        except Jump:
            del self.ev.problems[reported:]
            raise
        if len(self.ev.problems) > reported or is_unknown([results, list(self.start.changed().values())]):
            raise Abandoned
        self.ev.g.origin = self.node.origin
        return [as_condition(results[0]), *results[1:]]

    def _hold(self, values: list[Any], places: Places) -> dict[tuple[str, int], Held]:
        return {
            **{("value", i): self.joiner.hold(value) for i, value in enumerate(values)},
            **{("place", key): self.joiner.hold(contents(place)) for key, place in places.items()},
        }

    def _forms(self, first: dict[tuple[str, int], Held]) -> list[Form]:
        with self.ev.draft():  # Comparing lists packs items that belong to earlier trials.
            return [self.joiner.common([held, *self.seen.get(slot, ())]) for slot, held in first.items()]

    def _key(self, forms: list[Form]) -> Any:
        """Everything that the body was evaluated under: the state's types, and what may be the same memory."""
        parts = [part for form in forms for part in form.walk()]
        aliases = [self.ev.memory.with_partners(part.places).keys() for part in parts]
        return [
            (part.key(), own & self.start.places.keys(), [not own.isdisjoint(other) for other in aliases])
            for part, own in zip(parts, aliases, strict=True)
        ]

    def _install(self, forms: list[Form], tensors: Sequence[Tensor], carried: Places) -> list[Any]:
        values = self.joiner.build(forms, tensors)
        for place, value in zip(carried.values(), values[len(self.initial) :], strict=True):
            fill(place, value)
        self.ev.memory.stale |= self.stale
        return values[: len(self.initial)]

    def _found_more_writes(self) -> bool:
        changed = {key: place for key, place in self.start.changed().items() if key not in self.written}
        stale = {key: place for key, place in self.ev.memory.stale.items() if key not in self.start.stale}
        newly_stale = (stale.keys() - self.stale.keys()) & self.start.places.keys()
        self.written |= changed
        self.stale |= stale
        self.appended |= {key: place for key, place in changed.items() if self.start.has_grown(place)}
        # An item in the list could be a tensor that a later pass writes to.
        hazard = bool(self.appended) and (bool(self.stale) or any(isinstance(x, Cell) for x in self.written.values()))
        if hazard:
            self.carry(list(self.appended))
        return bool(changed or newly_stale or hazard)

    def _added(self, key: int) -> list[Held]:
        """What one pass appends to a list, which must be alike in every pass."""
        earlier, *items = self.appended[key] or [None]
        plain = all(isinstance(item, Variable) or scalar_kind(item) for item in items)
        if not (isinstance(earlier, _EarlierItems) and earlier.key == key and items and plain):
            raise _Inspected(key)
        held = [*map(self.joiner.hold, items)]
        shape = runs.common_shape([*map(self.joiner.packed, held)])
        if any(self.joiner.common_size([size]) is None for size in shape) or any(item.stale for item in held):
            raise _Inspected(key)
        return held

    def _stacked_run(self, rows: Tensor, items: list[Held]) -> Packed:
        is_tensor = isinstance(items[0].value, Variable)
        shape = items[0].state.shape if is_tensor else ()
        run = Packed.of_rows(self.ev.g.reshape(rows, [rows.shape[0] * len(items), *shape]), of_scalars=not is_tensor)
        self.ev.memory.entangle(run, {key: place for item in items for key, place in item.places.items()})
        return run
