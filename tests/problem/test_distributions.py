"""Errors that are not normal, against SciPy's own distributions."""

import numpy as np
import pytest
from scipy import stats

from nroy.problem.distributions import Distribution, Result

CASES = [
    (Distribution("poisson"), 0.0),
    (Distribution("poisson"), 1.0),
    (Distribution("poisson"), 17.0),
    (Distribution("poisson"), 1e6),
    (Distribution("negative_binomial", shape=2.0), 0.0),
    (Distribution("negative_binomial", shape=5.0), 40.0),
    (Distribution("binomial", shape=20.0), 0.0),
    (Distribution("binomial", shape=20.0), 0.35),
    (Distribution("binomial", shape=20.0), 1.0),
    (Distribution("lognormal", sd=0.5), 3e-4),
    (Distribution("student", sd=2.0, shape=3.0), -5.0),
]


def scipy_law(law, value, mu):
    """The distribution given mu, and the result in its terms."""
    rate = np.maximum(mu, 1e-15)
    if law.kind == "poisson":
        return stats.poisson(rate), value
    if law.kind == "negative_binomial":
        return stats.nbinom(law.shape, law.shape / (law.shape + rate)), value
    if law.kind == "binomial":
        return stats.binom(int(law.shape), np.clip(mu, 0, 1)), round(value * law.shape)
    if law.kind == "lognormal":
        return stats.lognorm(law.sd, scale=rate), value
    return stats.t(law.shape, mu, law.sd), value


def beliefs(law, value):
    """Normal beliefs about mu, narrow and wide, on both sides of the value."""
    width = float(np.sqrt(law.variance(value)))
    for ratio in (1e-6, 0.1, 0.4, 1.0, 3.0, 30.0):
        for away in (-2.5, -1.0, 0.2, 1.5, 3.5):
            yield value + away * width * np.hypot(1, ratio), ratio * width


E = np.linspace(-9, 9, 12001)
WEIGHTS = stats.norm.pdf(E) * (E[1] - E[0])


@pytest.mark.parametrize(("law", "value"), CASES)
def test_the_score_is_that_of_the_tail_with_the_mean_integrated_out(law, value):
    for mean, sd in beliefs(law, value):
        given, z = scipy_law(law, value, mean + sd * E)
        step = 1 if hasattr(given.dist, "pmf") else 0
        chances = WEIGHTS @ given.sf(z - step), WEIGHTS @ given.cdf(z)
        exact = -stats.norm.ppf(min(*chances, 0.5)) * (1 if chances[0] < chances[1] else -1)
        found = Result(law, value).score(np.array([mean]), np.array([sd]))[0]
        if abs(exact) < 6:
            assert found == pytest.approx(exact, abs=0.02 if abs(exact) > 0.5 else 0.3)
        else:
            assert found * np.sign(exact) > 5.9


@pytest.mark.parametrize(("law", "value"), CASES)
def test_the_likelihood_and_what_the_result_teaches_agree_with_dense_quadrature(law, value):
    for mean, sd in beliefs(law, value):
        given, z = scipy_law(law, value, mean + sd * E)
        weights = WEIGHTS * (given.pmf(z) if hasattr(given.dist, "pmf") else given.pdf(z))
        log, shift, variance = Result(law, value).tilted(np.array([mean]), np.array([sd]))
        if weights.sum() * np.sqrt(law.variance(value)) < 1e-12:
            assert -np.inf < log[0] < -20
            continue
        centre = np.average(E, weights=weights)
        assert log[0] == pytest.approx(np.log(weights.sum()), abs=0.01)
        assert shift[0] == pytest.approx(centre, abs=0.01)
        spread = np.average((E - centre) ** 2, weights=weights)
        assert variance[0] == pytest.approx(spread, rel=0.03)


@pytest.mark.parametrize(("law", "value"), CASES)
def test_wild_predictions_have_finite_scores_that_point_the_way(law, value):
    result, away = Result(law, value), np.geomspace(1e-3, 1e250, 200)
    for sd in (0.0, 1e-3, 1e3, 1e200):
        for side in (-1, 1):
            scores = -side * result.score(value + side * away, np.array(sd))
            assert (np.diff(scores) >= -1e-3 * scores[1:] - 0.2).all()
            assert np.isfinite([scores, *result.tilted(value + side * away, np.array(sd))]).all()


@pytest.mark.parametrize(("law", "value"), CASES)
def test_three_error_bars_reach_to_an_implausibility_of_three(law, value):
    result = Result(law, value)
    for bar, side in zip(result.bars, (-1, 1), strict=True):
        found = result.score(np.array([value + 3 * side * bar]), np.zeros(1))[0]
        assert found == pytest.approx(-3 * side if bar else 0, abs=1e-3)
