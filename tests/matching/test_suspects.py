"""Runs that are faulty, and places where runs fail."""

import re

import numpy as np
import pytest

from nroy import Emulator, Study
from tests.support.cube import create, hypercube, runs_of

TRUTH = np.array([[0.3, 0.6, 0.5]])


def three(x):
    a, b, c = x.T
    return np.c_[np.sin(2 * a) + b * c, a * b + np.exp(c), np.cos(a + b) - c**2]


def waved(path, table):
    study = create(path, 3, three(TRUTH)[0], outputs=None)
    ids = study.add(table)
    return study, study.wave(), np.array(ids)


def named(study):
    return {one["run"]: one["reason"] for one in study.status().suspects}


@pytest.mark.parametrize(("count", "bad", "fill"), [(40, 5, -9999), (30, 8, 9.97e36)])
def test_fill_values_are_named_and_the_rest_of_their_runs_is_used(tmp_path, count, bad, fill):
    table = runs_of(three, hypercube(count, 3))
    table.loc[: bad - 1, "y1"] = fill
    study, wave, ids = waved(tmp_path, table)
    assert set(named(study)) == set(ids[:bad])
    assert "looks like a fill value" in repr(study.status())
    assert wave.runs == {"": count}
    assert wave.volume < 0.002
    assert study.region.contains(TRUTH)


def test_a_run_that_repeats_anothers_outputs_is_named_and_the_other_is_kept(tmp_path):
    table = runs_of(three, hypercube(40, 3))
    table.iloc[7, 3:] = table.iloc[20, 3:]
    study, wave, ids = waved(tmp_path, table)
    assert list(named(study)) == [ids[7]]
    assert f"repeat those of {ids[20]}" in named(study)[ids[7]]
    assert wave.volume < 0.002
    assert study.region.contains(TRUTH)
    assert ids[7] in study.report().read_text()


def test_a_run_that_is_worst_for_most_outputs_is_named_until_it_is_withdrawn(tmp_path):
    table = runs_of(three, hypercube(40, 3))
    worst = np.abs(three(hypercube(40, 3)) - three(TRUTH)).sum(axis=1).argmax()
    table.iloc[worst, 3:] += 0.3 * np.sign(table.iloc[worst, 3:] - three(TRUTH)[0])
    study, wave, ids = waved(tmp_path, table)
    assert list(named(study)) == [ids[worst]]
    assert "withdraw it" in named(study)[ids[worst]]
    assert wave.volume < 0.002
    study.withdraw(ids[worst])
    study.redo()
    assert not named(study)


@pytest.mark.parametrize("seed", range(4))
def test_sound_runs_are_not_suspected(tmp_path, seed):
    study, _, _ = waved(tmp_path, runs_of(three, hypercube(25, 3, seed)))
    assert not named(study)


def test_an_odd_run_that_meets_the_observations_is_believed(tmp_path):
    table = runs_of(three, np.vstack([hypercube(39, 3), [0.9, 0.1, 0.9]]))
    table.iloc[-1, 3:] = three(TRUTH)[0]
    study, _, _ = waved(tmp_path, table)
    assert not named(study)
    assert study.region.contains([[0.9, 0.1, 0.9]])


def test_designs_and_posteriors_keep_away_from_where_runs_fail():
    table = runs_of(lambda x: np.where(x[:, 0] > 0.5, np.nan, x[:, 1]), hypercube(50, 2))
    inputs, observations = {"x0": (0, 1), "x1": (0, 1)}, {"y0": (0.5, 0.03)}
    study = Study.create(None, inputs, observations=observations, quiet=True, jobs=1)
    study.add(table)
    assert re.search(r"chiefly where x0 is above 0\.(49|5|51)\.", " ".join(study.wave().notes))
    assert study.region.contains([[0.9, 0.5], [0.9, 0.1]]).tolist() == [True, False]
    assert (study.calibrate(1000).x0 > 0.55).mean() < 0.01
    assert (study.design(20, acceptable=True).x0 > 0.55).sum() == 0
    assert (study.design(10).x0 > 0.55).sum() == 0


@pytest.mark.parametrize("transform", ["log", "auto"])
@pytest.mark.parametrize("seed", range(5))
def test_a_long_tail_is_not_taken_for_blow_ups(transform, seed):
    x = np.random.default_rng(seed).normal(size=(40, 2))
    emulator = Emulator(output_transform=transform).fit(x, np.exp(x @ [3, 4]))
    assert not len(emulator.blown_up_)
    assert np.log(emulator.predict([[0.1, 0.2]])) == pytest.approx(1.1, abs=0.01)


@pytest.mark.parametrize("transform", ["log", "auto", "none"])
def test_an_output_that_reaches_1e173_has_a_finite_sd(transform):
    x = hypercube(30, 2)
    emulator = Emulator(output_transform=transform).fit(x, np.exp(400 * x[:, 0] + x[:, 1]))
    assert np.isfinite(emulator.predict(hypercube(200, 2, 1), return_std=True)).all()


def test_a_negative_index_of_a_category_counts_from_the_last_column():
    x = np.c_[hypercube(30, 1), np.arange(30) % 3]
    y = x[:, 0] + np.array([0, 5, 1])[x[:, 1].astype(int)]
    last, second = (Emulator(categorical=[k]).fit(x, y) for k in (-1, 1))
    assert list(last.categories_) == [1]
    np.testing.assert_array_equal(last.predict(x), second.predict(x))
