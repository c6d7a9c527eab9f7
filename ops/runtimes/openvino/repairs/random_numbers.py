"""OpenVINO works out ahead of the run a divisor or a subtrahend that depends on no input, even a random one.

That reader then has the same numbers in every run, and other numbers than the rest of the graph.
"""

from __future__ import annotations

from atenforge.ops.core.edits import Edits
from atenforge.ops.runtimes.openvino.repairs.rebuilding import again, draws_a_zero, with_unknown_values


def hide_draws(edits: Edits) -> None:
    for node in (*edits.nodes("RandomUniform"), *edits.nodes("RandomUniformLike")):
        if not draws_a_zero(node):
            with edits.beside(node) as g:
                edits.replace(node.outputs[0], with_unknown_values(g, again(g, node)[0]))
