"""The emulator against calculations that share no code with it."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

from nroy import Emulator
from nroy.design.lookahead import Lookahead
from nroy.emulators.encoding import Encoding
from nroy.emulators.gp.correlations import (
    ANOVA,
    GAUSSIAN,
    MATERN,
    ROUGH,
    correlate_in_place,
    power_exponential,
)
from nroy.emulators.gp.expansion import evaluate
from nroy.emulators.gp.hyperparameters import Model, Priors
from nroy.emulators.gp.kernel import BELOW, ONE, Kernel, as_features
from nroy.emulators.gp.noise import Noise
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.validation import leave_one_out
from nroy.emulators.separate import SeparateEmulators
from nroy.emulators.transforms import TRANSFORMS
from tests.support import plain
from tests.support.cube import hypercube

TERMS = np.array([(ONE, ONE), (0, ONE), (1, ONE), (0, 0), (1, 1), (0, 1)])
seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)


def fixed_stage(below, variances, precisions, residual, x, y, family=GAUSSIAN, noise=1e-4):
    kernel = Kernel(TERMS, np.array(variances), np.array([*precisions, 0, 0]), residual, family)
    return Stage(below, 1.0, kernel, x, y, np.full(len(y), noise), Noise(0.0), Noise(0.0))


def moments(stage, x):
    means, variance = evaluate(stage.expansion, x, np.zeros(2), np.ones(2), True)
    return means[-1], variance


def quadratic_basis(x):
    return np.column_stack([np.ones(len(x)), x, x**2, x[:, 0] * x[:, 1]])


@pytest.mark.parametrize(
    ("family", "correlation"),
    [
        (GAUSSIAN, RBF(np.array([2.0, 0.5]) ** -0.5 / 2**0.5)),
        (MATERN, Matern([0.5**0.5, 2**0.5], nu=2.5)),
    ],
)
def test_one_level_equals_scikit_learn_with_the_same_covariance(family, correlation):
    x, test = hypercube(25, 2), hypercube(300, 2, seed=1)
    y = np.sin(4 * x[:, 0]) + x[:, 1]
    stage = fixed_stage(None, [4.0, 1, 1, 0.2, 0.2, 0.4], [2.0, 0.5], 0.7, x, y, family)
    kernel = DotProduct(2.0) + 0.2 * DotProduct(1e-10) ** 2 + 0.7 * correlation
    peer = GaussianProcessRegressor(kernel, alpha=1e-4, optimizer=None).fit(x, y)
    mean, sd = peer.predict(test, return_std=True)
    np.testing.assert_allclose(moments(stage, test), [mean, sd**2], rtol=1e-5, atol=1e-8)


def test_three_levels_equal_a_dense_joint_adjustment():
    """Level k is the sum of the first k independent parts, and all runs adjust it at once."""
    rng = np.random.default_rng(1)
    parts = [(rng.random(6) * size, rng.random(2) * 5, size) for size in (1.0, 0.2, 0.05)]
    designs = [rng.random((count, 2)) for count in (20, 8, 4)]
    values = [np.sin(3 * x[:, 0] + k / 3) + x[:, 1] ** 2 for k, x in enumerate(designs)]
    stage = None
    for part, x, y in zip(parts, designs, values, strict=True):
        stage = fixed_stage(stage, *part, x, y)

    x = np.vstack([*designs, rng.random((50, 2))])
    level = np.repeat([0, 1, 2, 2], [20, 8, 4, 50])
    joint = 0.0
    for k, (variances, precisions, residual) in enumerate(parts):
        part = quadratic_basis(x) * variances @ quadratic_basis(x).T
        part += residual * np.exp(-((x[:, None] - x) ** 2) @ precisions)
        joint = joint + part * np.outer(level >= k, level >= k)
    gain = np.linalg.solve(joint[:32, :32] + 1e-4 * np.eye(32), joint[:32, 32:])
    variance = np.diag(joint[32:, 32:] - joint[32:, :32] @ gain)
    expected = [np.concatenate(values) @ gain, variance]
    np.testing.assert_allclose(moments(stage, x[32:]), expected, rtol=1e-5, atol=1e-8)


def test_a_stated_link_adds_the_variances_that_its_formula_gives():
    x = hypercube(15, 2)
    y = np.sin(3 * x[:, 0]) + x[:, 0] * x[:, 1] + np.random.default_rng(0).normal(0, 0.02, 15)
    links = {1: {"a_sd": 0.2, "b_sd": 0.1, "gamma": 0.3}}
    top = Emulator(levels=[0, 1], links=links).fit(x, y, level=[0] * 15).outputs_[0].top
    low, features = top.below, as_features(top.below.x)
    cross = plain.terms(low.kernel, features) * low.kernel.term_variances
    runs = plain.covariance(low.kernel, features, features) + np.diag(low.noise)
    mean = low.y @ np.linalg.solve(runs, cross)
    variance = low.kernel.term_variances - (cross * np.linalg.solve(runs, cross)).sum(axis=0)
    assert (top.kernel.terms == low.kernel.terms).all()
    expected = 0.2**2 * (variance + mean**2) + 0.1**2
    np.testing.assert_allclose(top.kernel.term_variances, expected, rtol=1e-4)
    assert top.kernel.residual_variance == pytest.approx(0.3 * low.kernel.residual_variance)


@pytest.fixture(scope="module")
def four_levels():
    x, level = hypercube(60, 2), np.repeat([0, 1, 3], [40, 14, 6])
    y = np.tanh(np.sin(5 * x[:, 0]) + x[:, 1]) * (1 + 0.3 * level) + 0.2 * level * x[:, 1] ** 3
    y += np.random.default_rng(0).normal(0, 0.005, 60)
    return Emulator(levels=range(4)).fit(x, y, level=level).outputs_[0]


@pytest.mark.parametrize("level", range(4))
def test_fitted_levels_equal_adjusting_one_after_another(four_levels, level):
    stage, x = four_levels.stages[level], hypercube(200, 2, seed=3) - 0.5
    np.testing.assert_allclose(moments(stage, x), plain.adjusted(stage, x), rtol=1e-4, atol=1e-7)


def test_looking_ahead_foresees_the_variance_left_by_a_run(four_levels, monkeypatch):
    monkeypatch.setattr("nroy.design.lookahead._UNFORESEEN", 0.0)
    x = hypercube(31, 2, seed=5)
    space = SimpleNamespace(features=lambda unit: unit)
    problem = SimpleNamespace(space=space, outputs={}, as_run=lambda unit, levels: unit)
    group = SeparateEmulators(Encoding(problem), {"y": four_levels}, {}, 60)
    view = Lookahead(group, "y", x, 30, 3, {3: np.array([30])}, {}, np.eye(31))
    top, run = four_levels.top, four_levels.scaling.features(x[30:])
    noise = top.inactive.at(run, top.locate(run)[1]) / top.tail**2
    covariance = top.adjusted_covariance(four_levels.sites(x, 3))
    removed = covariance[30, :30] ** 2 / (covariance[30, 30] + noise)
    assert view.gains(np.ones(30))[0] / view.remaining.sum() == pytest.approx(
        removed.sum() / covariance.diagonal()[:30].sum(), 1e-3
    )


def small_model(family):
    rng, priors = np.random.default_rng(2), Priors()
    a, b, c, d, e = (priors.add(-1.0, 2.0) for _ in range(5))
    root = rng.normal(0, 0.1, (12, 3))
    return Model(
        priors,
        np.array([(0, ONE), (0, 1), (BELOW, ONE)]),
        priors.products([(1.0, [a]), (2.0, [a, b]), (1.0, [b])]),
        priors.products([(1.0, [c]), (3.0, [c, a]), (1.0, [b]), (0.0, [])]),
        priors.products([(1.0, [d])]),
        family,
        as_features(rng.random((12, 2)), rng.random(12)),
        rng.normal(size=12),
        np.full(12, 0.01),
        (priors.products([(share, [e]) for share in rng.random(12)]),),
        root @ root.T,
        priors.products([(1.0, [a]), (0.2, [c, d]), (5.0, [e]), (0.0, [])])
        if family == ANOVA
        else None,
    )


@pytest.mark.parametrize("family", [GAUSSIAN, MATERN, ROUGH, ANOVA, power_exponential(1)])
def test_the_objective_is_the_log_posterior_and_has_its_gradient(family):
    model, at = small_model(family), np.array([0.3, -1.0, 0.5, -0.2, -2.0])
    variance, residuals = model.variance(at), model.residuals
    misfit = residuals @ np.linalg.solve(variance, residuals) + np.linalg.slogdet(variance)[1]
    value, gradient = model.objective(at)
    assert value == pytest.approx((misfit + ((at + 1) ** 2).sum() / 4) / 2)
    differences = approx_fprime(at, lambda point: model.objective(point)[0], 1e-7)
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-5)


def test_closed_form_cross_validation_equals_leaving_a_run_out():
    model, at = small_model(GAUSSIAN), np.zeros(5)
    variance = model.variance(at)
    gain = np.linalg.solve(variance[1:, 1:], variance[1:, 0])
    errors, removable, noise = leave_one_out(model, at)
    assert errors[0] == pytest.approx(model.residuals[0] - gain @ model.residuals[1:])
    assert removable[0] + noise[0] == pytest.approx(variance[0, 0] - gain @ variance[1:, 0])


def test_the_compiled_exponential_is_exact_to_rounding():
    squared = np.linspace(0, 190, 10_000)
    correlate_in_place(found := squared.copy(), GAUSSIAN)
    np.testing.assert_allclose(found, np.exp(-squared), rtol=2e-15)


def test_a_log_scale_gives_back_the_moments_of_a_log_normal():
    mean, sd = TRANSFORMS["log"].moments(np.array([1.0]), np.array([0.5]))
    np.testing.assert_allclose([*mean, *sd**2], [np.exp(1.25), np.expm1(0.5) * np.exp(2.5)])


@seeded
@given(
    st.integers(0, 2**31), st.sampled_from([GAUSSIAN, MATERN, ROUGH]), st.sampled_from([0.0, 1e-3])
)
def test_variance_is_positive_and_never_grows_with_more_runs(seed, family, noise):
    rng = np.random.default_rng(seed)
    x, test, parameters = rng.random((24, 2)), rng.random((40, 2)), np.exp(rng.normal(0, 2, 9))
    test[:5] = x[:5]
    prior = parameters[:6], parameters[6:8], parameters[8]
    stages = (fixed_stage(None, *prior, x[:n], x[:n, 0], family, noise) for n in range(0, 25, 4))
    variances = np.array([moments(stage, test)[1] for stage in stages])
    assert (variances > 0).all()
    assert (np.diff(variances, axis=0) <= 1e-9 * variances[0]).all()
