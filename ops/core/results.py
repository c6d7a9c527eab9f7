"""What a lowering returns where tensors alone don't say enough."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from atenforge.ops.core.sizes import Dim
from atenforge.ops.core.tensor import Tensor


@dataclasses.dataclass(frozen=True)
class Mutating:
    """The result of an op that also overwrites arguments, as batch norm does its running statistics."""

    result: Any
    writes: Mapping[str, Tensor]  # By the arguments' names in the schema.


@dataclasses.dataclass(frozen=True)
class OpenList:
    """A list of tensors whose length may depend on the run. A graph has a fixed number of values, so the caller
    says how many it takes, and `take` gives them under a check of that number."""

    length: Dim
    take: Callable[[int], list[Tensor]]
