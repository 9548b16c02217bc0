"""A stochastic simulator with one mode: its noise, its mean, and its replicates."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.stochastic import design, noisy_line, study_of
from nroy import InputError, Study
from nroy.arrays import row_groups
from nroy.problem.replicates import Replicates
from nroy.problem.run_table import RunTable

LINE, SQUARE = {"a": (0, 1)}, {"a": (0, 1), "b": (0, 1)}
GRID = pd.DataFrame({"a": np.linspace(0.03, 0.97, 48)})


def test_equal_rows_are_grouped_in_the_order_in_which_they_first_occur():
    first, group = row_groups(np.array([[2, 1], [0, 5], [2, 1], [2, 0], [0, 5]]))
    assert (first.tolist(), group.tolist()) == ([0, 1, 3], [0, 1, 0, 2, 1])


@pytest.mark.parametrize(("last", "noisy"), [(2.0, True), (1.0, False), (np.nan, False)])
def test_replicates_show_noise_though_the_first_of_them_lacks_the_output(last, noisy):
    unit, y = np.c_[[0.2, 0.7, 0.2, 0.2]], np.c_[[np.nan, 5, 1, last]]
    runs = RunTable(np.array([*"pqrs"]), np.zeros(4, int), unit, y, y * np.nan, ("y",))
    assert Replicates.of(runs).differ == noisy


def test_many_replicates_do_not_make_a_design_seem_to_miss_part_of_a_range():
    rng = np.random.default_rng(0)
    runs = design(SQUARE, 40, rng, replicates=50)
    study = study_of(SQUARE, runs.assign(y=rng.normal(runs.a + runs.b, 0.01)), {"y": (1, 0.01)})
    assert study.status().volume == pytest.approx(0.083, abs=0.004)
    assert not study.status().waves[0]["notes"]


def test_the_mean_is_compared_without_the_noise():
    study = noisy_line(np.random.default_rng(0), 40, 100, "mean")
    assert 0.11 < study.status().volume < 0.15
    assert study.calibrate().a.std() == pytest.approx(0.021, abs=0.003)
    assert study.forecast().sd.iloc[0] == pytest.approx(0.02, abs=0.003)
    np.testing.assert_allclose(study.predict(GRID).y_sd, 0.2, rtol=0.06)


@pytest.mark.parametrize("compare", ["run", "mean"])
def test_more_replicates_never_enlarge_the_region(compare):
    volumes = [
        noisy_line(np.random.default_rng(1), 40, count, compare).status().volume
        for count in (1, 4, 20, 200)
    ]
    sampling_errors = volumes[-1] / np.sqrt(2 * 40 * np.array([1, 3, 19]) / 3)  # of a fitted sd
    assert (np.diff(volumes) < 2 * sampling_errors).all()
    assert 0.315 < volumes[-1] < 0.335 if compare == "run" else 0.12 < volumes[-1] < 0.14


@pytest.mark.parametrize("replicates", [1, 8])
def test_the_mean_of_skewed_noise_is_not_taken_for_its_median(replicates):
    rng = np.random.default_rng(2)
    runs = design(LINE, 800 // replicates // 2, rng, replicates)
    runs["y"] = np.exp(2 * runs.a) * rng.exponential(size=len(runs))
    options = {"outputs": {"y": {"transform": "log"}}, "matching": {"compare": "mean"}}
    study = Study.create(None, inputs=LINE, observations={"y": (np.e, 0.02)}, quiet=True, **options)
    study.add(runs)
    study.wave()
    assert study.calibrate().a.median() == pytest.approx(0.5, abs=0.08)  # the median gives 0.68


def test_noise_is_followed_through_a_bump_and_kept_in_the_folder(tmp_path):
    def sd(a):
        return 0.02 + 0.2 * np.exp(-(((a - 0.6) / 0.12) ** 2))

    rng = np.random.default_rng(3)
    runs = design(SQUARE, 80, rng, replicates=20)
    study = Study.create(tmp_path, inputs=SQUARE, observations={"y": (0.5, 0.01)}, quiet=True)
    study.add(runs.assign(y=rng.normal(runs.b - 1 / 2, sd(runs.a)) + 1 / 2))
    study.wave()
    found = Study.open(tmp_path, quiet=True).predict(GRID.assign(b=0.5)).y_sd
    np.testing.assert_allclose(found, sd(GRID.a), rtol=0.3)


def test_long_tailed_noise_does_not_rule_out_its_own_runs():
    rng = np.random.default_rng(4)
    runs = design(LINE, 30, rng, replicates=200)
    noise = 0.02 * rng.laplace(size=len(runs))
    volume = study_of(LINE, runs.assign(y=runs.a + noise), {"y": (0.5, 1e-3)}).status().volume
    assert 0.002 < np.mean(np.abs(noise) > volume / 2) < 0.008  # beyond 3 sd there is 0.014


def test_a_design_repeats_each_point_with_seeds_of_its_own():
    def simulate(inputs, level, seed):
        return {"y": inputs["a"] + np.random.default_rng(seed).normal()}

    study = Study.create(None, inputs=LINE, outputs=["y"], simulator=simulate, quiet=True)
    assert study.design(5, replicates=3).groupby("a").size().tolist() == [3] * 5
    assert study.design(budget=13, replicates=4).groupby("a").size().tolist() == [4] * 3
    study.run()
    assert study.runs().y.nunique() == 27
    for wrong in (0, 2.5, 10**6):
        with pytest.raises(InputError, match="replicates"):
            study.design(5, replicates=wrong)


@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_match_finds_out_by_itself_whether_to_make_replicates(noise):
    def simulate(inputs, level, seed):
        return {"y": inputs["a"] + noise * np.random.default_rng(seed).normal()}

    options = {"observations": {"y": (0.5, 0.02)}, "simulator": simulate, "jobs": 1}
    study = Study.create(None, inputs=LINE, quiet=True, **options)
    study.match(300)
    repeated = study.runs().a.duplicated().mean()
    assert 0.2 < repeated < 0.8 if noise else repeated == 0
    assert study.status().volume == pytest.approx(6 * np.hypot(noise, 0.02), rel=0.15)
