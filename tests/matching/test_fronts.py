import numpy as np
import pytest
from scipy.special import expit

import nroy
from tests.support.cube import create, hypercube, matched, region_of, runs_of

POINTS = np.random.default_rng(0).random((50_000, 3))


def front(x):
    return np.sin(2 * x[:, 2]) - 5 * expit((x[:, 0] - 0.3 * np.sin(4 * x[:, 1]) - 0.45) / 0.02)


def test_matches_beside_a_front_are_kept(tmp_path):
    matching, losses = POINTS[np.abs(front(POINTS) - 0.4) < 0.12], []
    volumes = []
    for seed in range(10):
        study = create(tmp_path / str(seed), 3, [0.4], 0.06)
        study.add(runs_of(front, hypercube(100, 3, seed)))
        wave = study.wave()
        assert not wave.set_aside
        volumes.append(wave.volume)
        losses.append(1 - study.region.contains(matching).mean())
    assert max(losses) < 0.03
    assert np.mean(volumes) < 0.7


def table_of(study):
    return np.array(region_of(study).cuts[0].variances[0]["y0"].fronts)


def logistic(path):
    outputs = {"y0": {"transform": "none"}}
    return matched(path, lambda x: expit(14 * x[:, 0] - 7), 1, 128, [0.5], outputs=outputs)


def test_the_allowance_follows_the_slope_of_a_smooth_front(tmp_path):
    """The slope of a logistic curve is y (1 - y), times a constant."""
    study = logistic(tmp_path)
    y, factors = table_of(study)
    expected = (y * (1 - y) / np.mean(y * (1 - y))).clip(1, 3)
    assert expected.max() > 2
    assert np.sqrt(factors) == pytest.approx(expected, rel=0.25)


def test_a_plane_has_no_allowance(tmp_path):
    study = matched(tmp_path, lambda x: x @ [1, 2, -3], 3, 40, [0.0])
    assert (table_of(study)[1] == 1).all()


def test_a_stored_wave_keeps_the_allowance(tmp_path):
    study = logistic(tmp_path)
    assert table_of(study)[1].max() > 2
    again = nroy.Study.open(study.path)
    assert (table_of(again) == table_of(study)).all()
