"""What the runs of a model so far have shown about how to run it."""

from __future__ import annotations

import dataclasses

from atenforge.converters.frontends.eager.rewriting.swapping import Rewriter
from atenforge.ops import Number

# A branch or a loop: its file and line.
Site = tuple[str, int]


class Restart(BaseException):
    """Ends a run, because the plan has changed. A model's own `except Exception` lets it pass."""


@dataclasses.dataclass
class Plan:
    """Each field only grows, so the runs end."""

    rewriter: Rewriter
    # Axes that `Dim.AUTO` left open and that the model can't do without, as "dim 0 of x".
    fixed_axes: set[str] = dataclasses.field(default_factory=set)
    # The branches at which the example's own side raises.
    raising: set[Site] = dataclasses.field(default_factory=set)
    # The loops that can't be rolled, with the reason for each.
    unrolled: dict[Site, str] = dataclasses.field(default_factory=dict)
    # Conditions on the inputs' sizes for which the whole model is traced twice, or None where that did not help.
    forks: dict[Site, Number | None] = dataclasses.field(default_factory=dict)
    # The ids of the model's own containers that it changes. Branches and loops must undo such changes.
    watched: set[int] = dataclasses.field(default_factory=set)
    # Whether strides are worked out for every call, where the example's are no guide.
    tracks_layouts: bool = False
    # Whether the model's tensors are copied before use, because it writes to one through a view.
    copies_stored: bool = False
    # Whether autograd stays on, because the model takes gradients.
    takes_gradients: bool = False
    # Whether it has autograd record a backward pass too, for a higher derivative.
    records_backward: bool = False
    # Whether to trace no branch or loop, because autograd keeps something of one that no join could undo.
    is_straight: bool = False
    # The calls made in runs that were ended early.
    wasted_calls: int = 0
