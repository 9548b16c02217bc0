"""The likelihood and the adjustment at one input, against dense algebra and simulation."""

import numpy as np
import pytest
from scipy import stats

from nroy.inference.forecasting import forecast
from nroy.inference.likelihood import log_likelihood
from nroy.inference.system import System
from nroy.matching.prediction import Moments
from nroy.problem.observations import Observations, Quantity

CORRELATION = np.array([[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]])
DISCREPANCY = 0.04 + 0.02 * np.eye(3)
SD = np.array([0.3, 0.5, 0.2])
COVARIANCE = CORRELATION * np.outer(SD, SD) + DISCREPANCY
POINT = np.array([[0.1, -0.2, 0.3]])


def system(lower, upper, error, incidence=None, bars=None, unit=1.0):
    """Its emulators' means are the point itself."""
    incidence = np.eye(3) if incidence is None else np.array(incidence, float)
    error = np.array(error, float) * unit**2
    below, above = bars or [np.sqrt(error.diagonal())] * 2
    quantities = tuple(Quantity(name) for name in "abc")
    limits = (np.array(limit, float) * unit for limit in (lower, upper))
    names = tuple(map(str, range(len(error))))
    observations = Observations(names, *limits, below, above, error, quantities, incidence)

    def predict(_, points):
        return Moments(points * unit, np.tile(SD * unit, (len(points), 1)))

    return System(
        quantities, observations, predict, CORRELATION, np.zeros(3), DISCREPANCY * unit**2
    )


@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e12])
@pytest.mark.parametrize("incidence", [[[1, 1, 0], [0, 2, -1]], [[0, 0, 2], [1, 0, 0]]])
def test_values_have_the_multivariate_normal_density_in_any_units(incidence, unit):
    values, error, matrix = [0.4, -1.0], [[0.1, -0.05], [-0.05, 0.2]], np.array(incidence)
    exact = stats.multivariate_normal(matrix @ POINT[0], matrix @ COVARIANCE @ matrix.T + error)
    found = log_likelihood(system(values, values, error, incidence, unit=unit), POINT)
    assert found == pytest.approx(exact.logpdf(values) - 2 * np.log(unit))


def test_intervals_beside_a_value_come_close_to_their_conditional_probability_and_moments():
    lower, upper, error = [0.5, 0.3, -np.inf], [0.5, 1.2, 0.1], np.diag([0.01, 0.0, 0.02])
    variance = COVARIANCE + error
    gain = COVARIANCE[0] / variance[0, 0]
    rng = np.random.default_rng(1)
    y = rng.multivariate_normal(
        POINT[0] + gain * 0.4, COVARIANCE - np.outer(gain, COVARIANCE[0]), 400_000
    )
    met = (y[:, 1] > 0.3) & (y[:, 1] < 1.2) & (y[:, 2] + rng.normal(0, 0.02**0.5, len(y)) < 0.1)
    exact = stats.norm.logpdf(0.4, 0, variance[0, 0] ** 0.5) + np.log(met.mean())
    observed = system(lower, upper, error)
    assert log_likelihood(observed, POINT) == pytest.approx(exact, abs=0.02)
    adjusted = forecast(observed, np.arange(3), POINT)
    assert adjusted.mean[0] == pytest.approx(y[met].mean(axis=0), abs=0.01)
    assert np.sqrt(adjusted.variance[0]) == pytest.approx(y[met].std(axis=0), rel=0.1)


@pytest.mark.parametrize("distance", [-1e6, -40.0, 0.0, 40.0, 1e6])
def test_a_limit_has_its_tail_probability_however_far_away(distance):
    limited = system([distance], [np.inf], [[0.0]], [[1, 0, 0]])
    exact = stats.norm.logsf(distance, 0.1, COVARIANCE[0, 0] ** 0.5)
    assert log_likelihood(limited, POINT) == pytest.approx(exact)


def test_uneven_error_bars_give_a_density_that_is_wider_on_the_longer_side():
    uneven = system([0], [0], [[1.0]], [[1, 0, 0]], bars=(np.array([0.2]), np.array([1.8])))
    x = np.linspace(-12, 12, 4001)
    density = np.exp(log_likelihood(uneven, np.outer(x, [1, 0, 0])))
    below, above = np.sqrt(COVARIANCE[0, 0] + np.array([0.2, 1.8]) ** 2)
    assert np.trapezoid(density, x) == pytest.approx(1)
    assert density[x > 0].sum() / density[x < 0].sum() == pytest.approx(above / below, rel=0.01)


def test_an_exact_observation_given_twice_teaches_what_it_does_once():
    points = np.vstack([POINT, -POINT])
    once = system([1], [1], [[0.0]], [[1, 0, 0]])
    twice = system([1, 1], [1, 1], np.zeros((2, 2)), [[1, 0, 0]] * 2)
    ratios = [np.diff(log_likelihood(observed, points)) for observed in (once, twice)]
    assert ratios[1] == pytest.approx(ratios[0], abs=1e-3)


def test_the_structural_variance_is_what_exact_emulators_would_leave():
    adjusted = forecast(system([1], [1], [[0.05]], [[1, 0, 0]]), np.arange(3), POINT)
    for found, covariance in ((adjusted.variance, COVARIANCE), (adjusted.structural, DISCREPANCY)):
        exact = covariance.diagonal() - covariance[0] ** 2 / (covariance[0, 0] + 0.05)
        assert found[0] == pytest.approx(exact)
