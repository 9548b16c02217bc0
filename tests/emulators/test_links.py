"""Links between levels: a simple change is found, and a wiggly one is still covered."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from nroy import Emulator
from nroy.emulators.gp.amplitudes import MOMENT, Draws, Probes, predicted
from nroy.emulators.gp.correlations import GAUSSIAN
from nroy.emulators.gp.hyperparameters import ZERO, Model, Priors
from nroy.emulators.gp.kernel import ONE, as_features
from tests.support.cube import hypercube, rmse

LINE = np.linspace(0, 1, 101)[:, None]


def forrester(x):
    return (6 * x[:, 0] - 2) ** 2 * np.sin(12 * x[:, 0] - 4)


def cheap_forrester(x):
    return 0.5 * forrester(x) + 10 * (x[:, 0] - 0.5) - 5


def smooth(x):
    return np.sin(4 * x[:, 0]) + x[:, 0] * np.exp(x[:, 1])


def fitted(low, high, cheap, dear):
    level = np.repeat([0, 1], [len(cheap), len(dear)])
    return Emulator(n_jobs=1).fit(np.vstack([cheap, dear]), np.r_[low(cheap), high(dear)], level)


def errors(low, high, cheap, dear, test):
    """The errors and the sds at the test points, as shares of the top level's sd."""
    mean, sd = fitted(low, high, cheap, dear).predict(test, return_std=True)
    return np.array([mean - high(test), sd]) / high(test).std()


def test_three_runs_find_forrester_s_linear_change():
    designs = [(hypercube(10, 1, seed), hypercube(3, 1, seed + 100)) for seed in range(10)]
    found = np.array([errors(cheap_forrester, forrester, *design, LINE) for design in designs])
    assert np.median([rmse(error) for error in found[:, 0]]) < 0.1
    assert np.mean(np.abs(found[:, 0]) <= 3 * found[:, 1]) >= 0.97
    assert np.median(found[:, 1]) < 1.5


def test_a_plane_is_not_forced_through_noisy_runs():
    def error(seed):
        rng, test = np.random.default_rng(seed), hypercube(200, 4, 9)

        def low(x):
            return smooth(x) + 0.1 * rng.normal(size=len(x))

        emulator = fitted(low, lambda x: 1.1 * low(x), hypercube(60, 4), hypercube(6, 4, seed))
        return rmse(emulator.predict(test) - 1.1 * smooth(test))

    assert max(map(error, range(1, 7))) < 0.2


def test_runs_that_confirm_a_linear_change_narrow_its_intervals():
    cheap = np.linspace(0, 1, 30)[:, None]
    error, sd = errors(cheap_forrester, forrester, cheap, hypercube(6, 1), LINE)
    assert (np.abs(error) <= 3 * sd).all()
    assert np.median(sd) < 0.02


PLACES = (0.02, 0.25, 0.5, 0.7, 0.8, 0.98)


@pytest.mark.parametrize(
    "dear", [(0.653, 0.878), *combinations(PLACES, 1), *combinations(PLACES, 2)], ids=str
)
def test_one_or_two_runs_anywhere_cover_a_large_change(dear):
    cheap = np.linspace(0, 1, 50)[:, None]
    error, sd = errors(cheap_forrester, forrester, cheap, np.array(dear)[:, None], LINE)
    assert (np.abs(error) <= 3 * sd).all()
    assert np.median(sd) < 3


@pytest.mark.parametrize("size", [0.1, 0.7])
def test_a_wiggly_change_is_covered_by_intervals_of_about_its_own_size(size):
    def wiggly(x):
        return smooth(x) + size * np.sin(11 * x[:, 0] + 1) * np.cos(7 * x[:, 1])

    cheap, test = hypercube(30, 2), hypercube(200, 2, seed=1)
    designs = [hypercube(count, 2, seed) for count in range(3, 9) for seed in (2, 3, 4)]
    error, sd = np.hstack([errors(smooth, wiggly, cheap, dear, test) for dear in designs])
    assert np.mean(np.abs(error) <= 3 * sd) >= 0.9
    assert np.median(sd) < 2.5 * rmse(error)


@pytest.mark.parametrize(
    ("change", "scale"), [(lambda y: y + 2, "none"), (lambda y: 2 * y**1.2, "log")]
)
def test_the_scale_is_one_on_which_the_link_is_simple(change, scale):
    def low(x):
        return np.exp(1.5 * smooth(x))

    def high(x):
        return change(low(x))

    cheap, test = hypercube(40, 2), hypercube(200, 2, seed=1)
    assert Emulator(n_jobs=1).fit(cheap, low(cheap)).outputs_[0].transform.name == "log"
    emulator = fitted(low, high, cheap, hypercube(5, 2, seed=2))
    assert emulator.outputs_[0].transform.name == scale
    assert rmse(emulator.predict(test) - high(test)) < 0.05 * high(test).std()


RUNS, POINTS = np.array([-0.7, -0.1, 0.3, 0.8]), np.array([-0.4, 1.0])
CHANGES, INHERITED, NOISE = np.array([0.2, -0.3, 0.1, 0.5]), 0.01, 0.003
PROBES = Probes(as_features(POINTS[:, None]), np.full((4, 2), INHERITED), np.full(2, INHERITED))


def small_model(means, sds):
    """A fixed slope, and a residual whose variance is the product of two parameters."""
    priors = Priors(list(means), list(sds))
    return Model(
        priors,
        np.array([(0, ONE)]),
        priors.products([(0.2, [])]),
        priors.products([(3.0, []), ZERO, ZERO]),
        priors.products([(1.0, [0, 1])]),
        GAUSSIAN,
        as_features(RUNS[:, None]),
        CHANGES,
        np.full(4, NOISE),
        (priors.products([ZERO] * 4),),
        np.full((4, 4), INHERITED),
    )


def dense(residual):
    """The runs' log density, and the mean and variance at the points."""
    x = np.r_[RUNS, POINTS]
    joint = INHERITED + 0.2 * np.outer(x, x) + residual * np.exp(-3 * (x[:, None] - x) ** 2)
    runs = joint[:4, :4] + NOISE * np.eye(4)
    gain = np.linalg.solve(runs, joint[:4, 4:])
    density = -(CHANGES @ np.linalg.solve(runs, CHANGES) + np.linalg.slogdet(runs)[1]) / 2
    return density, CHANGES @ gain, np.diag(joint[4:, 4:] - joint[4:, :4] @ gain)


def test_a_link_s_prediction_equals_a_dense_adjustment():
    found = predicted(small_model([0, 0], [1, 1]), np.array([-1.0, 0.3]), PROBES)
    np.testing.assert_allclose(found, dense(np.exp(-0.7))[1:], rtol=1e-6)


def test_the_kinds_probabilities_and_their_average_equal_quadrature():
    priors, chances = [([-4.0, -1.0], [2.0, 1.0]), ([0.0, 0.5], [0.6, 0.8])], [0.7, 0.3]
    logs = np.linspace(-16, 8, 600)
    likelihood = np.array([dense(np.exp(log))[0] for log in logs])
    joint = [
        np.log(chance) + norm.logpdf(logs, sum(means), np.hypot(*sds)) + likelihood
        for (means, sds), chance in zip(priors, chances, strict=True)
    ]
    posterior = np.exp(joint - logsumexp(joint))

    models = [small_model(*prior) for prior in priors]
    each = [Draws.of(m, m.mode(m.prior_moments[0]).parameters, [1], PROBES) for m in models]
    draws = Draws.pooled(each, chances)
    np.testing.assert_allclose(draws.weights.reshape(2, -1).sum(1), posterior.sum(1), atol=0.02)
    average = (posterior.sum(0) @ np.exp(MOMENT * logs)) ** (1 / MOMENT)
    assert np.exp(draws.average([[0, 1]]).sum()) == pytest.approx(average, rel=0.05)


def test_widened_intervals_miss_as_often_as_a_normal_s_do():
    chances, sds = np.array([0.9, 0.09, 0.01]), np.array([0.01, 0.03, 0.1])
    draws = Draws(np.empty((3, 0)), np.log(chances), np.zeros((3, 1)), sds[:, None] ** 2)
    reach = 3 * 0.012 * draws.widening(np.zeros(1), np.array([0.012**2]))
    assert chances @ norm.sf(reach / sds) == pytest.approx(norm.sf(3), rel=0.1)


def test_a_kind_that_predicts_another_mean_is_covered():
    agreed = Draws(np.empty((2, 0)), np.log([0.9, 0.1]), np.zeros((2, 1)), np.full((2, 1), 1e-4))
    apart = replace(agreed, means=np.array([[0.0], [0.2]]))
    prediction = np.zeros(1), np.array([1e-4])
    assert agreed.widening(*prediction) == pytest.approx(1, abs=0.02)
    assert 0.23 < 3 * 0.01 * apart.widening(*prediction) < 0.5
