"""A simulator that jumps, where the match lies beside the jump."""

import numpy as np
import pandas as pd
import pytest

from nroy import Study
from nroy.design.aiming import at_the_boundary
from tests.support.cube import create, hypercube, matched, rmse, runs_of

NEAR_THE_EDGE = np.array([[0.5, 0.45, 0.5]])


def collapsing(x):
    a, b, c = x.T
    standing = a + 0.6 * b < 0.85
    return np.c_[np.where(standing, 5 + np.sin(2 * a) + b * c, -2 + c), b + c**2]


def smooth_but_steep(x):
    return np.c_[np.exp(4 * x[:, 0]) + x[:, 1], x[:, 1] + x[:, 2] ** 2]


def after_one_wave(path, function, seed=0):
    values = function(NEAR_THE_EDGE)[0]
    return matched(path, function, 3, 60, values, 0.03, outputs=None, seed=seed)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return after_one_wave(tmp_path_factory.mktemp("regimes"), collapsing)


def test_each_regime_is_emulated_apart_and_no_match_is_lost(study):
    x = hypercube(200_000, 3, 1)
    matches = (np.abs(collapsing(x) - collapsing(NEAR_THE_EDGE)) < 2 * 0.03).all(axis=1)
    assert study.status().waves[0]["regimes"] == 2
    assert study.region.contains(x[matches]).all()
    assert study.region.volume < 10 * matches.mean()


def test_predictions_are_sharp_within_a_regime_and_cover_both_at_the_edge(study):
    x = hypercube(2000, 3, 1)
    predicted, beyond = study.predict(x), np.abs(x[:, 0] + 0.6 * x[:, 1] - 0.85)
    errors = predicted.y0_mean - collapsing(x)[:, 0]
    assert rmse(errors[beyond > 0.2]) < 0.05
    assert np.mean(np.abs(errors) < 3 * predicted.y0_sd) > 0.98
    assert predicted.y0_sd[beyond < 0.01].median() > 1


def test_a_study_with_regimes_reopens_and_every_verb_works_on_it(study):
    opened, x = Study.open(study.path, jobs=1, quiet=True), hypercube(500, 3, 2)
    np.testing.assert_array_equal(opened.predict(x), study.predict(x))
    posterior = opened.calibrate(500).to_numpy()
    misses = np.abs(collapsing(posterior) - collapsing(NEAR_THE_EDGE)).max(axis=1)
    assert np.mean(misses < 0.1) > 0.8
    assert len(opened.design(6)) == 6
    assert opened.validate(suggest=False).output.tolist() == ["y0", "y1"]
    assert opened.sensitivity().total.notna().all()
    assert len(opened.experiments(pd.DataFrame({"output": ["y0", "y1"], "sd": 0.005}))) == 2
    assert "2 regimes" in opened.report().read_text()


def test_a_steep_output_is_one_regime(tmp_path):
    assert after_one_wave(tmp_path, smooth_but_steep).status().waves[0]["regimes"] == 1


def test_designs_probe_the_boundary_where_the_region_lies_beyond_it(tmp_path):
    def beyond(x):
        return x[:, 0] + 0.6 * x[:, 1] - 0.85

    def along_the_edge(x):
        return np.where(beyond(x) < 0, 5 - 3 * beyond(x), -2 + x[:, 2])

    study = matched(tmp_path, along_the_edge, 3, 40, [5.03], 0.03)
    assert np.mean(beyond(study.sample(500).to_numpy()) > 0) > 0.1
    with study.workspace() as workspace:
        chosen = at_the_boundary(workspace.history, 40, workspace.history.runs.unit)
    assert 2 <= len(chosen) <= 20
    assert np.abs(beyond(chosen)).max() < 0.1


def fading(x):
    """A cliff where b is small, which becomes a steep slope where it is large."""
    a, b, c = x.T
    fall = 3 * np.tanh((0.6 - a - 0.2 * c) / (0.001 + 0.25 * b**4))
    return np.c_[fall + b * c + np.sin(2 * a), b + c**2]


def test_a_jump_that_fades_into_a_slope_is_mostly_found_and_its_matches_kept(tmp_path):
    """With only clear gaps, four of these designs have regimes, and the mean loss is 9%."""
    x, values = hypercube(300_000, 3, 1), fading(np.array([[0.45, 0.3, 0.5]]))[0]
    matches = x[(np.abs(fading(x) - values) < 2 * 0.03).all(axis=1)]
    found, losses = [], []
    for seed in range(10):
        study = create(tmp_path / str(seed), 3, values, 0.03, outputs=None)
        study.add(runs_of(fading, hypercube(100, 3, seed)))
        found.append(study.wave().regimes == 2)
        losses.append(1 - study.region.contains(matches).mean())
    assert sum(found) >= 8
    assert np.max(losses, where=found, initial=0) < 0.01
    assert np.mean(losses) < 0.02


@pytest.mark.parametrize("seed", [5, 6])
def test_a_faint_gap_that_ends_at_the_observation_is_not_split(tmp_path, seed):
    """Split there, these designs lose 7% and 15%."""
    x, values = hypercube(300_000, 3, 1), [-1.2, 0.9]
    study = create(tmp_path, 3, values, 0.05, outputs=None)
    study.add(runs_of(fading, hypercube(100, 3, seed)))
    study.wave()
    assert study.region.contains(x[(np.abs(fading(x) - values) < 0.1).all(axis=1)]).mean() > 0.99
