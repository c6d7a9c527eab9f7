"""Samples depend on their seed, and on nothing else."""

import random

import numpy as np
import pytest
import torch

from atenforge.conformance.spec.drawing import seeded
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import sample
from atenforge.conformance.spec.subjects import subjects


def draws():
    return [torch.rand(()).item(), random.random(), np.random.rand()]


def drawn(mode, seed):
    case = OpCase("neg", op=torch.neg, samples=lambda make: [sample(make(50), *draws())], extremes=True)
    return [(x.input.numpy().tobytes(), x.args) for x in subjects(case)[0].samples(torch.float32, mode, seed)]


@pytest.mark.parametrize("mode", ["static", "numerics"])
def test_the_seed_decides_the_samples(mode):
    first = drawn(mode, 1)
    draws()
    assert first == drawn(mode, 1) != drawn(mode, 2)


@pytest.mark.parametrize("mode", ["static", "numerics"])
def test_drawing_leaves_the_global_generators_alone(mode):
    with seeded(7):
        expected = draws()
    with seeded(7):
        drawn(mode, 1)
        assert draws() == expected
