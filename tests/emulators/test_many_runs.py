"""More runs than are fitted exactly. The limit is lowered, so that the dense answer is at hand."""

from dataclasses import replace

import numpy as np
import pytest

import nroy
from nroy import Emulator
from nroy.emulators.gp.knots import Regression
from tests.support.cube import create, hypercube, named, region_of, rmse, runs_of

MOST, SD = 100, 0.1
X, TEST = hypercube(800, 3), hypercube(500, 3, seed=1)


def wavy(x):
    return np.sin(4 * x[:, 0] + 2 * x[:, 1]) + x[:, 1] * np.cos(3 * x[:, 2])


def noisy(x, seed=0):
    return wavy(x) + SD * np.random.default_rng(seed).normal(size=len(x))


@pytest.fixture(autouse=True, scope="module")
def lowered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nroy.emulators.gp.fitting.MOST_RUNS", MOST)
        yield


def fitted(x, y, **options):
    return Emulator(output_transform="none", n_jobs=1).fit(x, y, **options)


@pytest.fixture(scope="module")
def emulator(lowered):
    return fitted(X, noisy(X))


def test_every_run_counts_and_the_intervals_hold(emulator):
    few = fitted(X[:MOST], noisy(X)[:MOST])
    errors = emulator.predict(TEST) - wavy(TEST)
    assert rmse(errors) < 0.6 * rmse(few.predict(TEST) - wavy(TEST))
    mean, sd = emulator.predict(TEST, return_std=True)
    assert 0.9 < rmse((noisy(TEST, 1) - mean) / sd) < 1.1
    removable = emulator.outputs_[0].predict(TEST, 0).adjusted_variance
    assert 0.5 < rmse(errors / removable**0.5 / emulator.outputs_[0].transform.unit) < 1.3


def test_that_holds_at_the_median_of_other_designs():
    found = []
    for seed in range(2, 7):
        x = hypercube(800, 3, seed)
        every, few = (fitted(x[:count], noisy(x, seed)[:count]) for count in (None, MOST))
        mean, sd = every.predict(TEST, return_std=True)
        errors, fit = mean - wavy(TEST), every.outputs_[0]
        removable = fit.predict(TEST, 0).adjusted_variance ** 0.5 * fit.transform.unit
        gain = rmse(errors) / rmse(few.predict(TEST) - wavy(TEST))
        found.append([gain, rmse((noisy(TEST, 1) - mean) / sd), rmse(errors / removable)])
    gain, of_runs, of_the_mean = np.median(found, axis=0)
    assert gain < 0.6
    assert 0.9 < of_runs < 1.1
    assert 0.5 < of_the_mean < 1.3


@pytest.mark.parametrize("knots", [15, 40, None])
def test_knots_do_not_narrow_the_exact_variance_and_enough_come_close(emulator, knots):
    output = emulator.outputs_[0]
    stage = replace(output.top, knots=output.top.knots[:knots])
    exact, x = replace(stage, knots=None), output.scaling.features(TEST)
    (sites, mean), (_, wanted) = stage.locate(x), exact.locate(x)
    least = exact.adjusted_variance(sites)
    ratios = stage.adjusted_variance(sites) / least
    assert ratios.min() > 0.99
    if knots is None:
        assert np.median(ratios) < 1.3
        assert rmse((mean - wanted) / least**0.5) < 0.3


def test_cross_validation_is_that_of_refitting_without_the_run(emulator):
    stage = emulator.outputs_[0].top
    errors, variances = Regression(stage).leave_one_out()
    for row in np.setdiff1d(np.arange(len(X)), stage.knots)[::200]:
        others = {name: np.delete(getattr(stage, name), row, 0) for name in ("x", "y", "noise")}
        without = replace(stage, knots=stage.knots - (stage.knots > row), **others)
        sites, mean = without.locate(stage.x[[row]])
        assert errors[row] == pytest.approx(stage.y[row] - mean[0], abs=1e-4)
        assert variances[row] == pytest.approx(without.adjusted_variance(sites)[0], rel=1e-3)


def test_a_run_is_predicted_without_itself(emulator):
    output = emulator.outputs_[0]
    held, unseen = output.held_out(0, X), output.predict_unseen(X, 0, np.arange(len(X)))
    assert len(held.rows) == len(X)
    np.testing.assert_allclose(unseen.mean[held.rows] * output.transform.unit, held.mean, atol=1e-5)
    checked = output.top.validation
    wanted = checked.variance * output.top.inflation * output.scaling.y_scale**2
    np.testing.assert_allclose(unseen.adjusted_variance[checked.source], wanted, rtol=1e-3)


def test_runs_with_no_noise_lose_nothing():
    few, (mean, sd) = fitted(X[:MOST], wavy(X[:MOST])), fitted(X, wavy(X)).predict(TEST, True)
    assert rmse(mean - wavy(TEST)) < rmse(few.predict(TEST) - wavy(TEST))
    assert rmse((mean - wavy(TEST)) / sd) < 1.2
    assert np.median(sd) < 1e-3


@pytest.mark.parametrize("dear", [12, 400])
def test_each_level_may_have_many_runs(dear):
    def high(x):
        return 1.2 * wavy(x) + 0.3 * x[:, 0] ** 2

    x = hypercube(dear, 3, seed=2)
    y = high(x) + 0.02 * np.random.default_rng(2).normal(size=dear)
    levels = np.repeat([0, 1], [len(X), dear])
    both = fitted(np.vstack([X, x]), np.append(noisy(X), y), level=levels)
    assert [len(one.y) for one in both.outputs_[0].stages.values()] == [len(X), dear]
    mean, sd = both.predict(TEST, return_std=True)
    fewer = np.r_[:MOST, len(X) : len(X) + min(dear, MOST)]
    few = fitted(np.vstack([X, x])[fewer], np.append(noisy(X), y)[fewer], level=levels[fewer])
    assert rmse(mean - high(TEST)) < 0.8 * rmse(few.predict(TEST) - high(TEST))
    assert np.mean(np.abs(mean - high(TEST)) < 3 * sd) > 0.99
    assert np.median(sd) < (0.03 if dear > MOST else 0.2)
    steps = (both.predict(TEST[:3] + h * np.eye(3)[0]) for h in (1e-4, -1e-4))
    np.testing.assert_allclose(both.gradient(TEST[:3])[:, 0], np.subtract(*steps) / 2e-4, atol=1e-3)


def test_a_grid_keeps_its_test_between_the_planes():
    x = np.stack(np.meshgrid(*[np.linspace(0, 1, 6)] * 3), axis=-1).reshape(-1, 3)
    grid = fitted(x, wavy(x))
    mean, sd = grid.predict(TEST, return_std=True)
    assert len(grid.outputs_[0].top.y) == len(x)
    assert np.mean(np.abs(mean - wavy(TEST)) < 3 * sd) > 0.99
    assert np.median(sd) < 0.3 * wavy(x).std()


def test_a_study_stores_and_exports_them(tmp_path):
    truth = np.full((1, 3), 0.5)
    study = create(tmp_path, 3, wavy(truth), 0.05)
    study.add(runs_of(noisy, X))
    study.wave()
    fit = region_of(study).cuts[0].emulator.fits["y0"]
    assert len(fit.top.y) == len(X) and len(fit.top.knots) <= MOST
    assert study.region.contains(truth)[0]
    predicted = nroy.Study.open(study.path).predict(named("x", TEST))
    assert rmse(predicted.y0_mean - wavy(TEST)) < 0.3 * SD
    mean, _ = nroy.load(study.export(tmp_path / "model.npz")).predict(TEST, return_std=True)
    np.testing.assert_allclose(np.ravel(mean), predicted.y0_mean, atol=1e-8)
