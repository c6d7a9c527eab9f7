"""Every layer on the chosen device. `--test_arg=--calls=200` runs for longer, and `--seed` draws other calls."""

import pytest
from absl import flags

from atenforge.conformance.harness import suite
from atenforge.conformance.random_shapes import search

CALLS = flags.DEFINE_integer("calls", search.QUICK_CALLS, "Random calls of each layer in each dtype.", lower_bound=1)

harness = suite.harness


@pytest.mark.parametrize("test", search.TESTS)
def test_layer(harness, test):
    results = list(search.run(harness, test, CALLS.value))
    suite.conclude(harness, test, results, lambda row: {"calls": CALLS.value})
