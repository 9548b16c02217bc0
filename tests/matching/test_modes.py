"""Outputs with two modes, against a mixture that is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.stochastic import design, outbreak_study, study_of
from nroy import Study
from nroy.emulators.mode_labels import mode_labels
from tests.support.cube import create, hypercube, runs_of

LINE = {"a": (0, 1)}
A = (np.arange(2000) + 0.5) / 2000


def chance(a, v=0.0):
    return 0.2 + 0.6 * a - 0.15 * v


def simulated(runs, rng, gap=3.0):
    """Both modes rise with a, so that they overlap when all the runs are pooled."""
    upper = rng.random(len(runs)) < chance(runs.a, runs.get("v", 0.0))
    y = rng.normal(5 * runs.a + gap * upper, 0.1) - 1
    return runs.assign(y=y, later=np.where(upper, rng.normal(10 + runs.a, 1), 0.0))


def density(z, upper, sd=0.1):
    mode = stats.norm.pdf(z, 5 * A + 3 * upper - 1, np.hypot(0.1, sd))
    return mode * (chance(A) if upper else 1 - chance(A))


def has_modes(study):
    return any("two modes" in note for note in study.status().waves[-1]["notes"])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("modes")
    options = {"outputs": ["y", "later"], "observations": {"y": (3, 0.1)}, "quiet": True}
    study = Study.create(path, inputs=LINE, **options)
    study.add(simulated(design(LINE, 40, rng, replicates=40), rng))
    study.wave()
    return Study.open(path, quiet=True, jobs=1)


def test_each_mode_has_its_mean_its_sd_and_its_chance(mixed):
    found = mixed.predict(pd.DataFrame({"a": A[100::200]}))
    assert np.sqrt(np.mean((found.upper_chance - chance(found.a)) ** 2)) < 0.04
    np.testing.assert_allclose(found.y_lower_mean, 5 * found.a - 1, atol=0.03)
    np.testing.assert_allclose(found.y_upper_mean, 5 * found.a + 2, atol=0.03)
    np.testing.assert_allclose(found[["y_lower_sd", "y_upper_sd"]], 0.1, rtol=0.2)
    np.testing.assert_allclose(found.y_mean, 5 * found.a - 1 + 3 * chance(found.a), atol=0.25)


def test_the_region_has_a_piece_for_each_mode_and_the_posterior_weighs_them(mixed):
    assert mixed.status().volume == pytest.approx(2 * 6 * np.hypot(0.1, 0.1) / 5, rel=0.06)
    exact = np.cumsum(density(3, False) + density(3, True))
    assert stats.kstest(mixed.calibrate().a, lambda a: np.interp(a, A, exact / exact[-1]))[0] < 0.07
    assert mixed.tune().attrs["chi_squared"] < 1e-3


def test_a_forecast_keeps_the_modes_of_a_run_together(mixed):
    draws = mixed.forecast(draws=2000)
    assert ((draws.later > 5) == (draws.a < 0.5)).all()
    assert (draws.later[draws.a > 0.5] == 0).all()
    before = mixed.forecast(prior=True, outputs="later").iloc[0]
    assert before.q05 == 0 and before.q95 == pytest.approx(11.9, abs=0.3)
    assert before["mean"] == pytest.approx(np.mean(chance(A) * (10 + A)), abs=0.3)
    assert before.upper_chance == pytest.approx(0.5, abs=0.03)
    assert before.lower_q95 == 0 and before.upper_q50 == pytest.approx(10.6, abs=0.2)


def test_the_figures_show_each_mode(mixed):
    mixed.forecast()
    assert any("chance" in axes.get_ylabel() for axes in mixed.plot("emulator").axes)
    assert "chance of each mode" in [axes.get_ylabel() for axes in mixed.plot("regimes").axes]
    later = next(axes for axes in mixed.plot("forecast").axes if axes.get_xlabel() == "later")
    assert len(later.patches) == 4 and all(bar.get_width() < 4 for bar in later.patches)


def test_a_measurement_is_foreseen_in_the_mode_that_was_observed():
    rng = np.random.default_rng(5)
    runs = simulated(design(LINE, 30, rng, replicates=20), rng, gap=10)
    study = study_of(LINE, runs, {"y": (11, 0.3)})
    found = study.experiments(pd.DataFrame({"output": ["later"], "sd": 0.1})).iloc[0]
    assert found.q50 == pytest.approx(10.4, abs=0.3)
    assert found.noise_sd == pytest.approx(1, abs=0.2)


def test_a_shift_is_drawn_in_the_mode_that_was_observed():
    rng = np.random.default_rng(5)
    options = {"observations": {"y": (11.5, 0.1)}, "discrepancy": [{"kind": "vertical", "sd": 0.2}]}
    study = Study.create(None, inputs=LINE, quiet=True, jobs=1, **options)
    study.add(simulated(design(LINE, 30, rng, replicates=20), rng, gap=10).drop(columns="later"))
    study.wave()
    shifts = study.calibrate(discrepancy=True).vertical  # a can explain any shift
    assert shifts.mean() == pytest.approx(0, abs=0.04)
    assert shifts.std() == pytest.approx(0.2, rel=0.1)


def test_an_outbreak_gives_the_posterior_of_rejection_sampling():
    study = outbreak_study(np.random.default_rng(0), 800, 15)
    found = study.calibrate().R0.quantile([0.05, 0.5, 0.95])
    np.testing.assert_allclose(found, [1.85, 2.03, 2.23], atol=0.05)


def test_nothing_meets_an_observation_between_the_modes():
    assert outbreak_study(np.random.default_rng(0), 150, 10).status().verdict == "empty"


def test_each_setting_of_a_control_has_a_mode_of_its_own():
    rng, inputs = np.random.default_rng(1), {"a": (0, 1), "v": (0, 1)}
    seen = pd.DataFrame({"output": "y", "v": [0, 0.5], "value": [4.5, 1.5], "sd": 0.1})
    control = {"min": 0, "max": 1, "role": "control", "observed_at": 0}
    options = {"outputs": ["y", "later"], "observations": seen, "quiet": True, "jobs": 1}
    study = Study.create(None, inputs=LINE | {"v": control}, **options)
    study.add(simulated(design(inputs, 50, rng, replicates=30), rng))
    study.wave()
    draws = study.calibrate().a
    assert draws.mean() == pytest.approx(0.5, abs=0.01)
    assert draws.std() == pytest.approx(0.02, rel=0.2)
    forecast = study.forecast(set={"v": [0, 0.5, 1]}, outputs="later")["mean"]
    np.testing.assert_allclose(forecast, [10.5, 0, 10.5 * chance(0.5, 1)], atol=0.8)
    draws = study.forecast(set={"v": [0, 0.5, 1]}, draws=1000)
    np.testing.assert_allclose((draws.later > 5).groupby(draws.v).mean(), [1, 0, 0.35], atol=0.08)


def test_a_few_dear_runs_take_their_modes_from_the_cheap_level():
    rng = np.random.default_rng(2)
    cheap, dear = (simulated(design(LINE, *size), rng) for size in [(30, rng, 20), (16, rng, 1)])
    runs = pd.concat([cheap.assign(level="low"), dear.assign(level="high", y=1.2 * dear.y)])
    options = {"levels": {"low": 1, "high": 50}, "observations": {"y": (3.6, 0.1)}, "quiet": True}
    study = Study.create(None, inputs=LINE, **options)
    study.add(runs.drop(columns="later"))
    study.wave()
    found = study.check(pd.DataFrame({"a": [0.2, 0.8, 0.5]})).ruled_out
    assert found.tolist() == [False, False, True]
    middle = study.predict(pd.DataFrame({"a": [0.5]}))[["y_lower_mean", "y_upper_mean"]]
    np.testing.assert_allclose(middle, [[1.8, 5.4]], atol=0.2)


def test_match_finds_modes_that_nothing_declared():
    def simulate(inputs, level, seed):
        rng = np.random.default_rng(seed)
        return {"y": inputs["a"] + 5 * (rng.random() < 0.5) + rng.normal(0, 0.01)}

    options = {"observations": {"y": (5.5, 0.01)}, "simulator": simulate, "jobs": 1}
    study = Study.create(None, inputs=LINE, quiet=True, **options)
    study.match(150)
    assert has_modes(study) and study.status().volume == pytest.approx(0.085, rel=0.25)


def test_modes_are_found_without_replicates():
    rng = np.random.default_rng(3)
    runs = simulated(design(LINE, 200, rng), rng).drop(columns="later")
    study = Study.create(
        None, inputs=LINE, observations={"y": (3, 0.1)}, runs={"stochastic": True}, quiet=True
    )
    study.add(runs)
    study.wave()
    assert has_modes(study) and study.status().volume == pytest.approx(0.36, abs=0.05)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, a: rng.normal(np.sin(9 * a), 0.3),
        lambda rng, a: rng.poisson(0.2 + 2 * a),
        lambda rng, a: rng.lognormal(3 * a, 1),
        lambda rng, a: a + rng.standard_t(2, len(a)),
        lambda rng, a: rng.normal(5.0 * (a > 0.5), 0.1),
    ],
    ids=["wavy", "small counts", "skewed", "long tails", "a step"],
)
def test_noise_with_one_mode_is_not_split(draw):
    rng = np.random.default_rng(4)
    runs = design(LINE, 30, rng, replicates=20)
    assert not has_modes(study_of(LINE, runs.assign(y=draw(rng, runs.a)), {"y": (1, 0.5)}))


@pytest.mark.parametrize("rate", [0.15, 0.3, 0.6])
@pytest.mark.parametrize("seed", range(4))
def test_the_logarithm_of_a_small_count_has_no_modes(tmp_path, rate, seed):
    x, rng = hypercube(300, 2, seed), np.random.default_rng(seed)
    study = create(tmp_path, 2)
    study.add(runs_of(lambda x: np.log10(rng.poisson(rate * (1 + x[:, 0])) + 0.5), x))
    with study.workspace() as workspace:
        assert mode_labels(workspace.history.runs, workspace.problem.space) is None
