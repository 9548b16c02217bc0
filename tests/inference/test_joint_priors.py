"""Priors that tie inputs together, and priors of integers, against SciPy's own."""

import numpy as np
import pytest
from scipy import stats

from nroy import InputError, Study
from nroy.inference.prior import Prior

RNG = np.random.default_rng
SHARES = dict.fromkeys("abc", (0, 1))
MIXTURE = {"terms": dict.fromkeys("abc", 1), "equals": 1}
NORMAL = {"mean": [1, 20], "sd": [0.5, 4], "correlation": 0.8}
COVARIANCE = [[0.25, 1.6], [1.6, 16]]


def prior(inputs, held=None, **sections):
    space = Study.create(None, inputs, quiet=True, **sections).workspace().space
    return Prior(space, {k: space.inputs[k].to_unit([v])[0] for k, v in (held or {}).items()})


def drawn(prior, count=6000):
    return prior.space.frame(prior.draw(count, RNG(0)))


def close(points, exact, gap=0.028):
    return np.max(stats.ks_2samp(points, exact).statistic) < gap


def test_a_correlated_normal_is_cut_to_the_ranges_and_stays_a_density():
    inputs = {"a": (0.8, 3), "b": {"min": 5, "max": 40, "scale": "log"}}
    own = prior(inputs, priors=[{"inputs": ["a", "b"], "normal": NORMAL}])
    family = stats.multivariate_normal([1, 20], COVARIANCE, seed=0)
    exact = family.rvs(100_000)
    kept = (exact >= [0.8, 5]).all(axis=1) & (exact <= [3, 40]).all(axis=1)
    points = drawn(own)
    assert close(points, exact[kept])
    assert points.corr().a.b == pytest.approx(np.corrcoef(exact[kept].T)[0, 1], abs=0.02)
    stretch = 2.2 * points.b[:5] * np.log(8)
    expected = family.logpdf(points[:5]) + np.log(stretch / kept.mean())
    np.testing.assert_allclose(own.log_density(own.draw(5, RNG(0))), expected, atol=0.01)


def test_holding_one_of_two_correlated_inputs_moves_the_other():
    stated = [{"inputs": ["a", "b"], "normal": {"mean": [1, 20], "covariance": COVARIANCE}}]
    a = drawn(prior({"a": (-3, 5), "b": (0, 40)}, {"b": 24}, priors=stated)).a
    assert (a.mean(), a.std()) == pytest.approx((1.4, 0.3), abs=0.01)


@pytest.mark.parametrize("alpha", [[2, 5, 1], [0.3, 0.5, 0.4], [400, 100, 50]])
def test_a_dirichlet_prior_is_scipys(alpha):
    own = prior(SHARES, constraints=[MIXTURE], priors=[{"inputs": [*"abc"], "dirichlet": alpha}])
    assert close(drawn(own), RNG(0).dirichlet(alpha, 50_000))
    points = own.draw(5, RNG(0))
    expected = stats.dirichlet(alpha).logpdf(points.T)
    np.testing.assert_allclose(own.log_density(points[:, own.columns]), expected, atol=0.01)


def test_shares_may_leave_a_remainder_and_one_may_be_held():
    stated = {
        "constraints": [{"terms": dict.fromkeys("abc", 1), "max": 100}],
        "priors": [{"inputs": [*"abc"], "dirichlet": [2, 3, 1, 4]}],
    }
    points = drawn(prior(dict.fromkeys("abc", (0, 100)), {"b": 40}, **stated))
    assert close(points[["a", "c"]], 60 * RNG(0).dirichlet([2, 1, 4], 50_000)[:, :2])


def test_a_prior_of_which_a_constraint_leaves_little_is_still_drawn_from():
    inputs = {k: {"min": -8, "max": 8, "prior": "normal(mean=0, sd=1)"} for k in "ab"}
    own = prior(inputs, constraints=[{"terms": {"a": 1, "b": 1}, "min": 4 * 2**0.5}])
    points = drawn(own) / 2**0.5
    assert close(points.a + points.b, stats.truncnorm(4, 20).rvs(50_000, 0), 0.035)
    assert close(points.a - points.b, RNG(0).standard_normal(50_000), 0.035)
    assert own.log_mass == pytest.approx(stats.norm.logsf(4), abs=0.05)


def test_an_integer_has_the_mass_that_rounds_to_it():
    own = prior({"n": {"min": 1, "max": 6, "integer": True, "prior": "normal(mean=2, sd=1.5)"}})
    masses = np.diff(stats.norm(2, 1.5).cdf(np.arange(0.5, 7)))
    shares = drawn(own, 4096).n.value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(shares, masses / masses.sum(), atol=1e-3)
    density = np.exp(own.log_density((np.arange(6)[:, None] + 0.2) / 6))
    np.testing.assert_allclose(density / 6, masses / masses.sum())


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        (
            {"inputs": [*"abc"], "dirichlet": [1, 2, 3]},
            "terms = { a = 1, b = 1, c = 1 } and equals",
        ),
        ({"inputs": [*"abc"], "dirichlet": [1, 2]}, "3 concentrations"),
        ({"inputs": [*"ab"], "normal": NORMAL | {"correlation": 1}}, "perfect"),
        ({"inputs": [*"ab"], "normal": NORMAL | {"correlation": COVARIANCE}}, "1 on its diagonal"),
        ({"inputs": [*"ab"], "normal": NORMAL | {"sd": [1]}}, "sd needs 2 values"),
        ({"inputs": [*"ab"], "normal": {"mean": [0, 0]}}, "sd and correlation, or covariance"),
        ({"inputs": [*"aa"], "normal": NORMAL}, "a has a prior already"),
        ({"inputs": [*"az"], "normal": NORMAL}, '"z" is not an input'),
    ],
)
def test_a_joint_prior_that_cannot_be_is_refused(stated, message):
    with pytest.raises(InputError, match=message):
        prior(SHARES, priors=[stated])
