import numpy as np
import pytest

from tests.support.cube import create, hypercube, narrow_ridge, runs_of

POINTS = np.random.default_rng(0).random((50_000, 3))


@pytest.mark.parametrize("seed", [0, 3, 5, 7])
@pytest.mark.parametrize("levels", [None, ["low", "high"]])
def test_a_ridge_that_a_few_runs_have_hit_is_not_ruled_out(tmp_path, levels, seed):
    study = create(tmp_path, 3, [1.0], 0.05, levels=levels)
    study.add(runs_of(narrow_ridge, hypercube(60, 3, seed), **({"level": "low"} if levels else {})))
    if levels:
        study.add(runs_of(narrow_ridge, hypercube(6, 3, 99), level="high"))
    assert "only a few runs come near" in study.wave().set_aside["y0"]
    assert study.region.contains(POINTS[np.abs(narrow_ridge(POINTS) - 1) < 0.1]).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_output_still_cuts_when_its_few_high_runs_are_foreseen(tmp_path, seed):
    def growth(x):
        return np.exp(x @ [6, 3, 1] + np.sin(3 * x[:, 1]))

    study = create(tmp_path, 3, [3000.0], 100)
    study.add(runs_of(growth, hypercube(30, 3, seed)))
    wave = study.wave()
    assert not wave.set_aside
    assert 0.003 < wave.volume < 0.05


def peak(x):
    """Its background is added, so on a log scale that seems to lower the peak too."""
    return 1.2 * np.exp(-((x[:, 0] - 0.3) ** 2 + (x[:, 1] - 0.6) ** 2) / 0.1**2) + 0.1 * x[:, 2]


def test_a_peak_is_kept_where_its_background_is_low(tmp_path):
    losses, volumes = [], []
    for seed in range(12):
        study = create(tmp_path / str(seed), 3, [1.0], 0.05)
        study.add(runs_of(peak, hypercube(100, 3, seed)))
        volumes.append(study.wave().volume)
        losses.append(1 - study.region.contains(POINTS[np.abs(peak(POINTS) - 1) < 0.1]).mean())
    assert max(losses) < 0.05
    assert np.median(volumes) < 0.1


@pytest.mark.parametrize(("matched", "asked"), [("low", "high"), ("high", "low")])
def test_a_peak_is_kept_at_a_level_other_than_the_matched_one(tmp_path, matched, asked):
    alike = {"name": "high", "link": {"a_sd": 0.01, "b_sd": 0.001, "gamma": 0.001}}
    study = create(tmp_path, 3, [1.0], 0.05, levels=["low", alike], matching={"level": matched})
    study.add(runs_of(peak, hypercube(100, 3, 10), level="low"))
    study.wave()
    out = study.check(POINTS, level=asked).ruled_out
    assert out[np.abs(peak(POINTS) - 1) < 0.1].mean() < 0.05
    assert out.mean() > 0.5
