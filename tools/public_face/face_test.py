"""What the last release offered is still there."""

from pathlib import Path

import pytest

from atenforge.tools.public_face.face import breaks, current_face


def test_nothing_that_was_released_is_broken():
    released = Path(__file__).with_name("released.txt").read_text().splitlines()
    assert "atenforge export --verify" in released
    assert not list(breaks(released, current_face()))


@pytest.mark.parametrize("now", ["f(a, b=1, d=3, *, c=2)", "f(a=0, b=1, c=2)", "f(a, b=1, *, c=2, **more)"])
def test_an_addition_passes(now):
    assert not list(breaks(["f(a, b=1, *, c=2)"], [now, "g()"]))


@pytest.mark.parametrize(
    "now",
    [
        "g(a, b=1, *, c=2)",
        "f",
        "f(a, b=1)",
        "f(a, b=0, *, c=2)",
        "f(a, b, *, c=2)",
        "f(a, *, b=1, c=2)",
        "f(a, /, b=1, *, c=2)",
        "f(a, d=3, b=1, *, c=2)",
        "f(a, b=1, *, c=2, d)",
    ],
)
def test_a_removal_or_a_change_fails(now):
    assert len(list(breaks(["f(a, b=1, *, c=2)"], [now]))) == 1
