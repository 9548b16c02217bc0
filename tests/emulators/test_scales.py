import numpy as np
import pytest
from scipy import stats

from benchmarks.suite.problems import curve
from nroy.emulators.gp.fitting import Training, choose_transform
from nroy.emulators.gp.judgements import Judgements
from nroy.emulators.gp.scales import _within
from nroy.emulators.transforms import LOG, NONE, Transform
from tests.support.cube import hypercube


def chosen(x, y, **options):
    level, inputs = np.zeros(len(x), int), np.arange(x.shape[1])
    training = Training(x, y, level, inputs, judgements=Judgements("auto"), **options)
    return choose_transform(training)[0]


def test_the_chance_of_a_window_is_that_of_the_log_normal():
    y, errors, sd = np.array([0.1, 2.0, 50.0, 3.0]), np.array([0.3, -1.0, 0.0, 9.0]), 0.5
    law = stats.lognorm(sd, scale=y * np.exp(-errors))
    found = _within(0.4, Transform(LOG), y, errors, np.full(4, sd))
    np.testing.assert_allclose(found, np.log(law.sf(y - 0.4) - law.sf(y + 0.4)))


@pytest.mark.parametrize("seed", range(3))
def test_values_too_small_to_matter_do_not_choose_the_scale(seed):
    """Four runs in ten have all but died out, and the others are linear in the user's units."""
    x = hypercube(80, 3, seed)
    y = np.logaddexp(0, 40 * (x @ [0.6, 0.3, 0.1] - 0.45))

    def stretch_of_the_least(resolution):
        return np.divide(*chosen(x, y, resolution=resolution).slope(np.array([1e-3, 10.0])))

    assert stretch_of_the_least(0.5) < 200 < stretch_of_the_least(0.0)


@pytest.mark.parametrize("seed", range(3))
def test_growth_stays_in_logs_however_coarse_the_observation(seed):
    x = hypercube(40, 3, seed)
    assert chosen(x, np.exp(x @ [6, -4, 3] + x[:, 0] ** 2), resolution=0.5).kind == LOG


@pytest.mark.parametrize("seed", range(6))
def test_a_sum_of_effects_stays_in_the_users_units(seed):
    x = hypercube(100, 8, seed)
    assert chosen(x, curve(x)[:, 12]).kind == NONE
