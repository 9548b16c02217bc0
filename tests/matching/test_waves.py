"""What a wave cuts, what it refuses to cut, and how later runs correct it."""

import numpy as np
import pandas as pd
import pytest

from nroy import StateError
from tests.support.cube import create, hypercube, matched, named, region_of, runs_of, settle

GRID = hypercube(4000, 2, seed=9)


def wavy(x):
    return np.sin(4 * x[:, 0]) + x[:, 1] ** 2


def lost(study, function, value, sd=0.01, points=GRID):
    """The share of the matching points that are ruled out."""
    matching = points[np.abs(function(points) - value) <= 2 * sd]
    assert len(matching) > 10
    return 1 - study.region.contains(matching).mean()


def edit(study, old, new):
    settings = study.path / "study.toml"
    assert old in settings.read_text()
    settings.write_text(settings.read_text().replace(old, new, 1))


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0.0), (1e12, 0.0), (1.0, 1e7)])
def test_changing_units_leaves_the_region_unchanged(tmp_path, unit, offset):
    usual = matched(tmp_path / "usual", wavy, 2, 20, [1.0])
    inputs = dict.fromkeys(["x0", "x1"], (offset, offset + unit))
    study = create(tmp_path, 2, [offset + unit], 0.01 * unit, inputs=inputs)
    study.add(offset + unit * runs_of(wavy, hypercube(20, 2)))
    study.wave()
    differing = study.region.contains(offset + unit * GRID) != usual.region.contains(GRID)
    assert differing.sum() <= 2


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (lambda x: (x[:, 0] + x[:, 1] > 0.9) + 0.5 * x[:, 1], 1.2),
        (lambda x: np.exp(-(((x[:, 0] - x[:, 1]) / 0.06) ** 2)) + 0.3 * x[:, 0], 0.9),
    ],
    ids=["step", "ridge"],
)
def test_a_step_or_a_ridge_does_not_lose_the_match(tmp_path, function, value):
    losses = []
    for seed in range(5):
        study = create(tmp_path / str(seed), 2, [value], 0.02)
        study.add(runs_of(function, hypercube(40, 2, seed)))
        study.wave()
        losses.append(lost(study, function, value, 0.02))
    assert np.median(losses) == 0
    assert np.mean(losses) < 0.07


@pytest.mark.parametrize(("count", "volume"), [(20, 1), (300, 0)])
def test_a_constant_output_cuts_only_when_very_many_runs_agree(tmp_path, count, volume):
    study = matched(tmp_path, lambda x: 0 * x[:, 0], 2, count, [1.0])
    assert study.region.volume == volume
    assert "y0 is the same in every run" in study.status().waves[0]["notes"][0]


def test_a_blown_up_run_is_named_and_moves_nothing(tmp_path):
    usual, study = matched(tmp_path / "usual", wavy, 2, 20, [1.0]), create(tmp_path, 2, [1.0])
    study.add(runs_of(wavy, hypercube(20, 2)), runs_of(lambda x: [1e7], np.full((1, 2), 0.5)))
    assert "Set aside run r0021: it blew up" in study.wave().notes[0]
    assert (study.region.contains(GRID) != usual.region.contains(GRID)).sum() <= 2


def test_a_missing_value_is_left_out_of_its_own_output_only(tmp_path):
    study, runs = create(tmp_path, 2, outputs=["y0", "y1"]), runs_of(lambda x: x, hypercube(12, 2))
    runs.loc[:1, "y1"] = [np.nan, np.inf]
    study.add(runs)
    assert study.validate(suggest=False).runs.tolist() == [12, 10]


def test_an_output_that_exists_only_higher_up_is_emulated_there(tmp_path):
    study = create(tmp_path, 2, [1.0, 0.5], levels=["low", "high"])
    study.add(runs_of(wavy, hypercube(20, 2), level="low"))
    study.add(runs_of(lambda x: np.c_[wavy(x), x[:, 0]], hypercube(8, 2, seed=1), level="high"))
    assert study.wave().observations == ["y0", "y1"]
    assert study.sample(100).x0.between(0.46, 0.54).all()


def test_a_level_without_runs_needs_runs_or_a_stated_link(tmp_path):
    study = create(tmp_path, 2, [1.0], levels=["low", "high"])
    study.add(runs_of(wavy, hypercube(20, 2), level="low"))
    with pytest.raises(StateError, match="Make runs at that level, or state its link"):
        study.wave()
    edit(study, 'name = "high"', 'name = "high"\nlink = { a_sd = 0.02, b_sd = 0.02, gamma = 1e-4 }')
    assert study.wave().volume < 0.9
    assert study.check(GRID, level="low").ruled_out.sum() > study.check(GRID).ruled_out.sum()


def test_the_match_can_be_made_at_a_lower_level(tmp_path):
    study = create(tmp_path, 2, [1.0], levels=["low", "high"], matching={"level": "low"})
    study.add(runs_of(wavy, hypercube(20, 2), level="low"))
    study.add(runs_of(lambda x: wavy(x) + 1, hypercube(5, 2, seed=1), level="high"))
    study.wave()
    assert np.median(wavy(study.sample(200).to_numpy())) == pytest.approx(1, abs=0.02)


def test_a_point_that_an_early_wave_ruled_out_stays_out(tmp_path):
    study = create(tmp_path, 2, [0.5, 0.5], 0.05)
    study.add(runs_of(lambda x: x, hypercube(12, 2)))
    study.wave(outputs=["y0"])
    study.wave(outputs=["y1"])
    point = np.array([[0.9, 0.5]])
    assert region_of(study).cuts[1].assess(point).excess <= 0
    assert study.check(point).iloc[0, -3:].tolist() == [True, 1, "y0"]


def test_a_widened_range_is_unexplored_until_runs_reach_it(tmp_path):
    def function(x):
        return x[:, 0] - 3 * np.maximum(x[:, 0] - 1, 0) + 0.1 * x[:, 1]

    study = matched(tmp_path, function, 2, 20, [0.5])
    edit(study, "max = 1", "max = 1.5")
    study.redo()
    points = GRID * [1.5, 1]
    assert study.region.contains(points[points[:, 0] > 1.05]).all()
    assert study.status().verdict == "continue"
    settle(study, function, study.design(20))
    assert study.wave().volume < 0.3
    assert lost(study, function, 0.5, points=points) < 0.05


def test_an_added_input_keeps_the_old_runs_and_is_not_called_inactive(tmp_path):
    study = matched(tmp_path, wavy, 2, 20, [1.0])
    edit(study, "\n\n# Optional", "\nx2 = { min = 0, max = 1, default = 0.5 }\n\n# Optional")
    assert study.redo()[0].runs == {"": 20}
    assert "x2" in study.validate(suggest=False).active[0]
    assert study.region.contains(np.c_[GRID, np.full(len(GRID), 0.9)]).all()
    assert study.design(10).x2.std() > 0.2


def hidden_bump(x):
    return x[:, 0] + 0.8 * np.exp(-((x[:, 0] - 0.1) ** 2 + (x[:, 1] - 0.5) ** 2) / 0.0001)


def test_a_matching_run_in_ruled_out_space_gives_it_back_until_undone(tmp_path):
    study, peak = matched(tmp_path, hidden_bump, 2, 15, [0.9]), np.array([[0.1, 0.5]])
    assert not study.region.contains(peak)
    study.add(runs_of(hidden_bump, peak))
    assert "it gave back" in " ".join(study.wave().notes)
    assert study.region.contains(peak)
    study.undo()
    assert not study.region.contains(peak)


def test_new_runs_that_show_overconfidence_give_space_back(tmp_path):
    def function(x):
        return x[:, 0] + 0.15 * np.sin(8 * np.pi * x[:, 1]) ** 2

    study = create(tmp_path, 2, [0.5])
    study.add(runs_of(function, np.c_[hypercube(15, 1), np.arange(15) % 5 / 4]))  # at its zeros
    study.wave()
    assert lost(study, function, 0.5) > 0.5
    settle(study, function, study.design(30))
    assert study.wave().given_back > 0.5
    assert lost(study, function, 0.5) < 0.1


def test_a_sound_wave_is_left_alone_by_the_audit(tmp_path):
    study = matched(tmp_path, wavy, 2, 15, [1.0])
    before = study.region.contains(GRID)
    settle(study, wavy, study.design(15))
    assert study.wave().notes == []
    assert not (study.region.contains(GRID) & ~before).any()


def test_validate_scores_held_out_runs_as_predict_would(tmp_path):
    study, held_out = matched(tmp_path, wavy, 2, 15, [1.0]), runs_of(wavy, GRID[:100])
    row, predicted = study.validate(held_out).iloc[0], study.predict(held_out)
    errors = predicted.y0 - predicted.y0_mean
    assert row.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert row.sharpness == pytest.approx(np.sqrt(np.mean((errors / predicted.y0_sd) ** 2)))
    assert row.cover == np.mean(errors.abs() <= 3 * predicted.y0_sd)


def test_validate_names_active_inputs_and_suggests_a_better_transform(tmp_path):
    def function(x):
        return np.column_stack([np.exp(5 * wavy(x)), 3 + wavy(x)])

    study = create(tmp_path, 3, outputs={"y0": {"transform": "none"}, "y1": {}})
    study.add(runs_of(function, hypercube(30, 3)))
    found = study.validate().set_index("output")
    assert found.active["y1"] == "x0; x1"
    assert found.suggested_transform["y0"] == "log"
    assert pd.isna(found.suggested_transform["y1"])


def test_five_hundred_observations_keep_the_true_input_19_times_in_20(tmp_path):
    from nroy.matching.rules import maximum_cutoff

    errors = np.random.default_rng(0).standard_normal((1000, 500))
    assert (np.abs(errors).max(axis=1) <= maximum_cutoff(500)).sum() >= 930
    study = create(tmp_path, 1, np.full(500, 0.5))
    study.add(runs_of(lambda x: x, hypercube(5, 1)))
    assert study.wave(outputs=["y0"]).cutoffs["maximum"] == pytest.approx(3.88, abs=0.01)


def test_predictions_outside_a_wave_s_domain_come_from_a_wider_fit(tmp_path):
    study = matched(tmp_path, wavy, 2, 30, [1.8])
    settle(study, wavy, study.design(30))
    study.wave()
    predicted = study.predict(named("x", GRID))
    assert np.mean((predicted.y0_mean - wavy(GRID)).abs() <= 3 * predicted.y0_sd) > 0.95
    assert (predicted.y0_mean - wavy(GRID)).abs().max() < 0.05
