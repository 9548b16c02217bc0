"""Unusual observations and runs, with each of which an input that matches was once ruled out."""

import numpy as np
import pandas as pd
import pytest

from nroy.emulators.prediction import SAFELY_CONSTANT
from nroy.matching.variance import cutting_variance
from tests.support.cube import create, hypercube, region_of, runs_of

MIDDLE = np.full((1, 2), 0.5)
GRID = hypercube(2000, 2, seed=9)


def after_a_wave(path, seen, *tables, **options):
    study = create(path, 2, observations=seen, **{"outputs": None} | options)
    study.add(*tables)
    study.wave()
    return study


def zero(x):
    return 0 * x[:, 0]


def slope(x):
    return x[:, 0] + x[:, 1] ** 2


def test_a_released_output_rules_nothing_out_however_large_its_units(tmp_path):
    study = after_a_wave(tmp_path, {"y0": (1e54, 1e52)}, runs_of(zero, hypercube(10, 2)))
    assert study.region.volume == 1
    assert not study.check(GRID).ruled_out.any()


def test_replicates_of_a_few_points_do_not_show_an_output_to_be_constant(tmp_path):
    runs = runs_of(zero, hypercube(10, 2).repeat(SAFELY_CONSTANT // 10, axis=0))
    study = after_a_wave(tmp_path, {"y0": (5, 1)}, runs.assign(seed=range(len(runs))))
    assert study.status().waves[0]["runs"] == {"": SAFELY_CONSTANT}
    assert study.region.volume == 1


def test_runs_that_differ_do_not_vouch_for_a_finer_emulator_that_is_constant(tmp_path):
    runs = runs_of(lambda x: 1.0 * (x[:, 0] > 0.9), hypercube(SAFELY_CONSTANT, 2))
    study = create(tmp_path, 2, [1.0])
    study.add(runs)
    with study.workspace() as workspace:
        rng = np.random.default_rng(0)
        history, table = workspace.history, workspace.history.runs
        near = table.showing(table[table.unit[:, 0] < 0.1])
        ensemble = history.ensemble(["y0"], near, np.zeros(len(near)), GRID, rng)
        finer = history.kind.fit(ensemble)
    assert finer.is_constant("y0")
    assert cutting_variance(finer, "y0", 0, table).released


def test_thinning_does_not_make_an_output_seem_constant(tmp_path):
    def peak(x):
        return np.maximum(1 - np.abs(x - 0.5).sum(axis=1) / 0.004, 0)

    cluster = 0.5 + 0.01 * (hypercube(12, 2) - 0.5)
    runs = runs_of(peak, np.vstack([hypercube(20, 2), [0.504, 0.504], cluster]))
    study = after_a_wave(tmp_path, {"y0": (1, 0.01)}, runs)
    assert not region_of(study).cuts[0].emulator.is_constant("y0")


def test_a_finer_cut_learns_from_runs_at_each_observed_setting(tmp_path):
    def output(x, c):
        return np.c_[np.abs(x - 0.2).sum(axis=1) + 3 * c, x.sum(axis=1)]

    many, far = hypercube(80, 2), 0.8 + 0.2 * hypercube(6, 2)
    inputs = {
        "x0": (0, 1),
        "x1": (0, 1),
        "c": {"min": 0, "max": 1, "role": "control", "observed_at": 0},
    }
    seen = pd.DataFrame({"output": ["y0", "y1"], "c": [1, 0], "value": [3.1, 0.5], "sd": 0.02})
    tables = (runs_of(lambda x, c=c: output(x, c), x, c=c) for x, c in ((many, 0), (far, 1)))
    study = after_a_wave(tmp_path, seen, *tables, inputs=inputs)
    assert study.region.contains([[0.25, 0.25]])


@pytest.mark.parametrize(
    ("seen", "values"),
    [
        ({"min": 1e3}, [1e7]),
        ({"max": -1e3}, [-1e7]),
        ({"value": 500, "sd": 5}, [500, 500]),
        ({"value": 100, "sd": 1}, [99]),
    ],
    ids=["above a limit", "below a limit", "a cap that repeats", "a usual fill value"],
)
def test_a_far_value_that_meets_its_observation_is_believed(tmp_path, seen, values):
    x = MIDDLE + 0.01 * np.arange(len(values))[:, None]
    odd = runs_of(lambda _: np.array(values, float), x)
    study = after_a_wave(tmp_path, {"y0": seen}, runs_of(slope, hypercube(30, 2)), odd)
    assert not study.status().suspects
    assert study.region.contains(x).all()


@pytest.mark.parametrize(
    ("seen", "value"), [({"min": 0.5}, 1e7), ({"max": 10}, 1e7), ({"min": 10}, 9999)]
)
def test_an_open_interval_does_not_excuse_every_far_value(tmp_path, seen, value):
    odd = runs_of(lambda _: [value], MIDDLE)
    study = after_a_wave(tmp_path, {"y0": seen}, runs_of(slope, hypercube(30, 2)), odd)
    assert len(study.status().suspects) == 1


def test_a_far_value_that_meets_an_observed_sum_is_believed(tmp_path):
    study = create(tmp_path, 2, observations={"total": (2e4, 100)}, outputs=["y0", "y1"])
    (study.path / "incidence.csv").write_text("observation,y0,y1\ntotal,-1,2\n")
    settings = study.path / "study.toml"
    settings.write_text(
        settings.read_text().replace("file =", 'incidence = "incidence.csv"\nfile =', 1)
    )
    study.add(runs_of(lambda x: x, hypercube(30, 2)), runs_of(lambda _: [[-2e4, 0.5]], MIDDLE))
    study.wave()
    assert not study.status().suspects
    assert study.region.contains(MIDDLE)


def test_wild_noise_is_one_mode_and_the_ceiling_leaves_room_for_its_tails(tmp_path):
    cuts, stated = [], {"y0": {"transform": "none"}}
    for seed in range(8):
        x = hypercube(12, 2, seed).repeat(250, axis=0)
        y = x[:, 0] + 0.01 * np.random.default_rng(seed).standard_t(3, len(x))
        runs = runs_of(lambda _, y=y: y, x)
        study = after_a_wave(tmp_path / str(seed), {"y0": (0.5, 1e-3)}, runs, outputs=stated)
        cuts.append(region_of(study).cuts[0])
    assert all(len(cut.branches) == 1 for cut in cuts)
    cut = max(cuts, key=lambda cut: cut.variance(0).noise)
    variance, prediction = cut.variance(0), cut.predict(0, GRID)
    assert variance.noise > 2
    assert np.isfinite(variance.ceiling)
    assert (variance(prediction, GRID) == variance.unbounded()(prediction, GRID)).all()


def test_a_run_that_meets_its_observation_is_kept_though_another_output_blew_up(tmp_path):
    usual = runs_of(lambda x: np.c_[slope(x), x[:, 0]], hypercube(30, 2))
    odd = runs_of(lambda _: [[2e4, 1e9]], MIDDLE)
    study = after_a_wave(tmp_path, {"y0": (2e4, 100)}, usual, odd, outputs=["y0", "y1"])
    assert study.region.contains(MIDDLE)
    assert "y1" in study.status().suspects[0]["reason"]
    assert study.predict(MIDDLE).filter(like="y1").abs().max(axis=None) < 1


def test_a_learned_scale_reaches_the_observation_less_the_discrepancys_mean(tmp_path):
    def scale(mean):
        biased = [{"kind": "independent", "sd": 0.01, "mean": mean}]
        study = create(tmp_path / str(mean), 2, [0.5], discrepancy=biased)
        study.add(runs_of(lambda x: np.exp(x @ [5, -3]), hypercube(25, 2)))
        study.wave()
        return region_of(study).cuts[0].transforms[0]

    assert scale(0.1).name == "log"
    assert scale(0.6).takes(np.array([-0.1])).all()
