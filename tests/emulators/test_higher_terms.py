"""Cubic and quartic terms, which are added only where the runs clearly show them."""

import numpy as np
import pytest
from scipy.special import eval_legendre
from scipy.stats import multivariate_normal

from nroy import Emulator
from nroy.emulators.gp.higher_terms import _TRIED, _gains
from nroy.emulators.gp.kernel import CUBIC, QUARTIC, as_features, evaluate_terms
from tests.support.cube import hypercube, rmse

X, TEST = hypercube(120, 8), hypercube(1000, 8, seed=1)


def wells(x):
    return ((2 * x - 1) ** 4 - (2 * x - 1) ** 2).sum(axis=1) + 0.2 * np.sin(3 * x[:, 0] * x[:, 1])


def degrees(emulator):
    return {CUBIC, QUARTIC} & set(emulator.outputs_[0].top.kernel.terms[:, 1])


def test_the_terms_are_legendre_polynomials_over_a_uniform_feature():
    u = np.linspace(-1, 1, 9)[:, None]
    values = evaluate_terms(as_features(u * 0.75**0.5), np.array([(0, CUBIC), (0, QUARTIC)]))
    np.testing.assert_allclose(values, eval_legendre([3, 4], u), atol=1e-12)


def test_the_promised_gain_is_that_of_a_dense_normal_density():
    rng = np.random.default_rng(0)
    basis, y = rng.normal(size=(12, 3)), rng.normal(size=12)
    variances = [np.eye(12) + share * basis @ basis.T for share in (0, *np.exp(_TRIED))]
    dense = np.array([multivariate_normal(cov=variance).logpdf(y) for variance in variances])
    np.testing.assert_allclose(_gains(basis, y), dense[1:] - dense[0], atol=1e-9)


def test_a_double_well_in_each_of_many_inputs_is_followed_with_honest_intervals():
    emulator = Emulator(n_jobs=1).fit(X, wells(X))
    mean, sd = emulator.predict(TEST, return_std=True)
    assert degrees(emulator) == {QUARTIC}
    assert rmse(mean - wells(TEST)) < 0.05 * wells(TEST).std()
    assert 0.3 < rmse((mean - wells(TEST)) / sd) < 1.5


def test_a_level_above_keeps_the_benefit():
    top = hypercube(10, 8, seed=2)
    y, level = np.append(wells(X), 1.2 * wells(top) + 1), np.repeat([0, 1], [120, 10])
    mean = Emulator(n_jobs=1).fit(np.vstack([X, top]), y, level=level).predict(TEST)
    assert rmse(mean - 1.2 * wells(TEST) - 1) < 0.1 * wells(TEST).std()


@pytest.mark.parametrize("seed", range(3))
def test_noise_earns_no_higher_terms(seed):
    y = (X**2).sum(axis=1) + np.random.default_rng(seed).normal(0, 0.2, len(X))
    assert not degrees(Emulator(n_jobs=1).fit(X, y))
