"""A loop. Passes that are sure to run are unrolled, up to a limit, and the rest become ONNX's Loop."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from atenforge.converters.engine.control.flow import Flow
from atenforge.converters.engine.control.forms import MismatchError
from atenforge.converters.engine.control.rolling import Loop, roll
from atenforge.converters.engine.control.values import Abandoned, as_condition, is_unknown
from atenforge.ops import Sym, UnsupportedError


def run_loop(flow: Flow, loop: Loop, going: Any, state: Sequence[Any], roll_at: int | None) -> list[Any]:
    """The final state. `going` is the condition of the first pass, and `roll_at` the number of passes after which a
    loop that could be unrolled further is better made an ONNX Loop."""
    peeled = False
    for done in itertools.count():
        entering = loop.enters(as_condition(going), done)
        if entering is False:
            break
        if going is not True or isinstance(loop.count, Sym):
            try:
                return roll(flow, loop, done, [going, *state])
            except MismatchError:
                if peeled:
                    raise
            # A first pass often turns None, or an empty tensor, into what the others keep.
            flow.checks.require(entering, "this loop was exported to run at least once")
            peeled = True
        elif done == roll_at and (rolled := _try_to_roll(flow, loop, done, state)) is not None:
            return rolled
        going, *state = loop.body(done, state)
        if is_unknown(going):
            raise Abandoned
    return list(state)


def _try_to_roll(flow: Flow, loop: Loop, done: int, state: Sequence[Any]) -> list[Any] | None:
    """None if the body needs to know which pass it is in."""
    reported = len(flow.problems)
    try:
        return roll(flow, loop, done, [True, *state])
    except (UnsupportedError, Abandoned):
        del flow.problems[reported:]
        return None
