"""Every layer on the chosen device. `--test_arg=--calls=200` runs for longer, and `--seed` draws other calls."""

import pytest
from absl import flags

from atenforge.conformance import suite
from atenforge.conformance.random_shapes import search

CALLS = flags.DEFINE_integer("calls", search.QUICK_CALLS, "Random calls of each layer in each dtype.", lower_bound=1)

session = suite.session


@pytest.mark.parametrize("test", search.TESTS)
def test_layer(session, test):
    results = list(search.run(session, test, CALLS.value))
    suite.conclude(test, results, lambda row: {"calls": CALLS.value})
