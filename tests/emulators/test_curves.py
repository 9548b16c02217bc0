"""The joint emulator of a curve."""

import numpy as np
import pandas as pd
import pytest

import nroy
from nroy.emulators.curves import CurveEmulators
from nroy.emulators.joint.basis import Basis, Values
from nroy.records import pack, unpack

INPUTS = dict.fromkeys("abc", (0, 1))


def shape(x, t):
    a, b, c = x.T[:, :, None]
    return a + np.sin(2 * b) * t + 0.5 * c * np.cos(3 * t)


def fitted(y, x, t, sd=None, level=None, spec=None, **stated):
    outputs = {f"y{k}": {"curve": "y", "x": at, **(spec or {})} for k, at in enumerate(t)}
    study = nroy.Study.create(None, inputs=INPUTS, outputs=outputs, quiet=True, jobs=1, **stated)
    runs = pd.DataFrame(np.hstack([x, y]), columns=[*INPUTS, *outputs])
    if sd is not None:
        runs = runs.join(pd.DataFrame(sd, columns=[f"{name}_sd" for name in outputs]))
    study.add(runs if level is None else runs.assign(level=level))
    with study.workspace() as workspace:
        return workspace.history.whole_box_fit(list(outputs)), workspace.problem


def moments(emulator, x, level=0):
    each = [emulator.predict(name, x, level) for name in emulator.outputs]
    return np.array([[one.mean, one.variance**0.5] for one in each]).transpose(1, 2, 0)


def rms(values):
    return np.sqrt(np.nanmean(np.square(values)))


def noisy_runs(seed):
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 12)
    x = rng.random((30, 3))
    y = shape(x, t) + rng.normal(0, 0.1, (30, 12))
    y[rng.random(y.shape) < 0.1] = np.nan
    return *fitted(y, x, t), t


@pytest.fixture(scope="module")
def noisy():
    return noisy_runs(0)


def test_points_share_strength_and_their_intervals_hold_new_runs(noisy):
    (emulator, _, t), rng = noisy, np.random.default_rng(1)
    x = rng.random((400, 3))
    (mean, sd), exact = moments(emulator, x), shape(x, t)
    assert rms(mean - exact) < 0.8 * rms(moments(emulator.separate, x)[0] - exact)
    assert 0.8 < rms((exact + rng.normal(0, 0.1, exact.shape) - mean) / sd) < 1.1


def test_that_holds_over_several_ensembles_together():
    rng, found = np.random.default_rng(9), []
    for emulator, _, t in map(noisy_runs, range(5)):
        x = rng.random((400, 3))
        (mean, sd), exact = moments(emulator, x), shape(x, t)
        new = exact + rng.normal(0, 0.1, exact.shape)
        found.append([mean - exact, moments(emulator.separate, x)[0] - exact, (new - mean) / sd])
    joint, separate, standardised = map(rms, np.swapaxes(found, 0, 1))
    assert joint < 0.8 * separate
    assert 0.8 < standardised < 1.1


def test_its_covariance_has_the_adjusted_variance_on_its_diagonal(noisy):
    emulator, x = noisy[0], np.random.default_rng(2).random((9, 3))
    covariance = emulator.covariance("y5", x, np.zeros(9, int))
    variance = emulator.predict("y5", x, 0).adjusted_variance
    np.testing.assert_allclose(covariance.diagonal(), variance, rtol=1e-6)
    paired = emulator.covariance("y5", x, np.zeros(9, int), (x[:4], 0))
    np.testing.assert_allclose(paired, covariance[:, :4], atol=1e-12)
    assert np.linalg.eigvalsh(covariance).min() > -1e-12


def test_a_stored_curve_predicts_the_same(noisy):
    (emulator, problem, _), x = noisy, np.random.default_rng(3).random((5, 3))
    again = CurveEmulators.from_record(unpack(*pack(emulator.to_record())), problem)
    np.testing.assert_array_equal(moments(again, x), moments(emulator, x))
    assert again.tail_factor("y3", 0) == emulator.tail_factor("y3", 0)


def test_scores_with_gaps_and_errors_are_unbiased_and_have_the_variance_stated():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 10)
    x = rng.random((600, 3))
    exact, stated = shape(x, t), rng.uniform(0.02, 0.15, (600, 10)) ** 2
    y = np.where(rng.random(exact.shape) < 0.2, np.nan, rng.normal(exact, stated**0.5))
    values = Values(y, np.zeros(600, int), np.where(np.isnan(y), np.nan, stated))
    basis = Basis.of(x, values)
    scores, variances, _ = basis.scores(values)
    true = (exact - basis.centres[0]) / basis.scale @ basis.directions.T
    for k in range(2):
        assert np.polyfit(true[:, k], scores[:, k], 1)[0] == pytest.approx(1, abs=0.06)
        assert 0.85 < rms((scores - true)[:, k] / variances[:, k] ** 0.5) < 1.15


def test_three_levels_with_stated_errors_predict_the_top_one_with_correlated_errors():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 8)
    x, level = rng.random((62, 3)), np.repeat([0, 1], [50, 12])
    sd = np.where(level, 0.04, 0.12)[:, None] * (0.5 + t)
    y = rng.normal(shape(x, t) + level[:, None] * 0.3 * t**2, sd)
    link = {"a_sd": 0.05, "b_sd": 0.02, "gamma": 0.01}
    levels = [{"name": "a", "size": 1}, {"name": "b", "size": 9}]
    levels += [{"name": "c", "size": 900, "link": link}]
    emulator, _ = fitted(y, x, t, sd, np.array(["a", "b"])[level], levels=levels)
    new = rng.random((300, 3))
    (mean, sd), exact = moments(emulator, new, 2), shape(new, t) + 0.3 * t**2
    assert rms(mean - exact) < min(0.04, rms(moments(emulator.separate, new, 2)[0] - exact))
    assert 0.4 < rms((mean - exact) / sd) < 1.2
    correlation = emulator.correlation(emulator.outputs, 2)
    np.testing.assert_allclose(correlation.diagonal(), 1)
    assert correlation[0, 1] > 0.3
    assert np.linalg.eigvalsh(correlation).min() > 0.01


def test_points_that_share_nothing_are_no_worse_for_being_called_a_curve():
    rng = np.random.default_rng(0)
    x, new = rng.random((40, 3)), rng.random((200, 3))
    y, exact = (np.column_stack([np.sin(7 * u[:, k]) for k in range(3)]) for u in (x, new))
    emulator, _ = fitted(y, x, np.arange(3.0))
    errors = [rms(moments(one, new)[0] - exact) for one in (emulator, emulator.separate)]
    assert errors[0] < 1.02 * errors[1]


def test_a_long_curve_learns_one_scale_and_fits_few_emulators():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 150)
    x, new = rng.random((30, 3)), rng.random((100, 3))
    emulator, _ = fitted(np.exp(5 * shape(x, t)), x, t)
    assert len(emulator.outputs) == 150
    assert len(emulator.separate.outputs) == 24
    assert emulator.transform("y1").name == "log"
    found = emulator.predict("y1", new, 0)
    errors = found.mean - 5 * shape(new, t)[:, 1]
    assert rms(errors) < 0.02
    assert 0.05 < rms(errors / found.variance**0.5) < 1.5


def test_a_curve_that_tips_keeps_its_regimes():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 4)
    x = rng.random((50, 3))
    emulator, _ = fitted(0.1 * shape(x, t) + 5 * (x[:, :1] + x[:, 1:2] > 1), x, t)
    assert len(emulator.regimes) == 2


def test_stating_every_input_as_active_changes_nothing():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 4)
    x = rng.random((20, 3))
    y = shape(x, t) + rng.normal(0, 0.05, (20, 4))
    plain, stated = (fitted(y, x, t, spec=spec)[0] for spec in ({}, {"active": ["a", "b", "c"]}))
    np.testing.assert_array_equal(moments(plain, x), moments(stated, x))
