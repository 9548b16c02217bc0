"""Over a small range of values, a scale must lower the errors and not merely even them out."""

import numpy as np
import pytest

from nroy import Emulator
from tests.support.cube import hypercube

X = hypercube(100, 3)


def scale(y):
    return Emulator(n_jobs=1).fit(X, y).outputs_[0].transform


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_grows_with_the_output_leaves_its_units_alone(seed):
    size = 1.5 + 2 * X[:, 0] + X[:, 1]
    assert scale(np.random.default_rng(seed).normal(-size, 0.005 * size**3)).is_identity


def test_a_small_range_is_still_put_in_logs_if_that_is_smoother():
    assert scale(np.exp(X[:, 0] + X[:, 1] * X[:, 2])).name == "log"
