import numpy as np
import pytest
from scipy.stats import t

from nroy.emulators.student import Student


def test_many_normal_errors_give_their_own_variance_and_a_normal_tail():
    errors = 2 * np.random.default_rng(0).normal(size=4000)
    student = Student.fit(errors, noise_share=0.0)
    assert student.variance == pytest.approx(errors.var(), rel=0.03)
    assert student.reach == pytest.approx(errors.std(), rel=0.05)


def test_heavy_tails_are_reached_as_far_as_their_own_quantile():
    errors = t.rvs(4, size=4000, random_state=0)
    assert 3 * Student.fit(errors, 0.0).reach == pytest.approx(t.isf(0.00135, 4), rel=0.08)


def test_small_errors_narrow_nothing():
    student = Student.fit(0.01 * np.random.default_rng(0).normal(size=200), 0.0)
    assert (student.variance, student.reach) == (1, 1)


@pytest.mark.parametrize("count", [5, 15, 50])
def test_a_new_error_is_seldom_beyond_its_reach_whatever_the_scale_and_tail(count):
    rng, beyond = np.random.default_rng(count), []
    for degrees, scale in zip(
        rng.choice([4, 10, 200], 150), rng.lognormal(0, 0.5, 150), strict=True
    ):
        reach = Student.fit(scale * rng.standard_t(degrees, count), 0.0).reach
        beyond.append(2 * t.sf(3 * reach / scale, degrees))
    assert np.mean(beyond) < 0.004
