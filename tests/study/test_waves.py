"""Staleness, undo and redo, and asking about the region."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from nroy import InputError, Study
from tests.support.studies import OBSERVED, append, create, edit, nroy, refusal, runs

DISCREPANCY = [{"name": "structure", "kind": "independent", "sd": 0.01}]
POINTS = pd.DataFrame({"b": [0.5, 0.1, 0.9], "a": [0.75, 0.1, 0.9]})


@pytest.fixture(scope="module")
def two_waves(tmp_path_factory):
    study = create(tmp_path_factory.mktemp("waves"), discrepancy=DISCREPANCY)
    for seed in (0, 1):
        study.add(runs(15, seed).assign(z=lambda table: table.a))
        study.wave()
    return study.path


@pytest.fixture
def study(two_waves, tmp_path):
    return Study.open(shutil.copytree(two_waves, tmp_path / "study"), jobs=1, quiet=True)


@pytest.fixture
def points(tmp_path):
    POINTS.assign(label=["=1+1", "007", "<b>"]).to_csv(tmp_path / "points.csv", index=False)
    return tmp_path / "points.csv"


CHANGES = {
    "input a": lambda study: edit(study, "max = 1", "max = 2"),
    "list of inputs": lambda s: edit(s, "[inputs]", "[inputs]\nc = {min=0, max=1, default=0}"),
    "output y": lambda study: edit(study, "y = {}", 'y = {transform = "log"}'),
    "observation y": lambda study: edit(study, "0.02", "0.03", "observations.csv"),
    'discrepancy "structure"': lambda study: edit(study, "sd = 0.01", "sd = 0.1"),
    "[matching]": lambda study: append(study, "[matching]\ncutoff = 4"),
    "r0001 was withdrawn": lambda study: study.withdraw("r0001"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_what_a_wave_used_stops_every_use_of_the_region(study, points, name):
    CHANGES[name](study)
    status = json.loads(nroy("status", study, "--json").out)
    assert status["verdict"] == "stale"
    assert any(name in change for change in status["stale"])
    for command in (["sample", "-n", 1], ["design", "-n", 1], ["check", points], ["wave"]):
        message = refusal(study, *command, code=1)
        assert name in message
        assert "nroy redo" in message


def test_news_that_no_wave_used_makes_none_stale(study):
    study.add(runs(2, seed=2))
    study.withdraw("r0031")
    edit(study, "y = {}", "z = {}\ny = {}")
    edit(study, "max = 1", "max = 1.0, prior = { normal = { mean = 0.5, sd = 1 } }")
    edit(study, "model.py:simulate", "other.py:run")
    append(study, "[executor]\nworkers = 1")
    (study.path / "observations.csv").write_text("sd;output;value\n0,1;z;0,5\n0,020;y;1,0\n")
    assert (study.status().verdict, study.status().stale) == ("continue", [])


def test_a_small_change_to_an_observation_with_a_large_offset_is_noticed(tmp_path):
    study = create(tmp_path, observations=OBSERVED.assign(value=1e12 + 1))
    study.add(runs(15).assign(y=lambda table: table.y + 1e12))
    study.wave()
    edit(study, "1000000000001", "1000000000001.2", "observations.csv")
    assert study.status().stale == ["wave 1: observation y changed"]


def test_redo_refits_with_todays_settings_and_archives_the_old_waves(study):
    before, old = study.region.volume, set(study.path.glob("waves/0*"))
    edit(study, "sd = 0.01", "sd = 0.1")
    assert [wave.number for wave in study.redo()] == [1, 2]
    assert study.status().stale == []
    assert study.region.volume > 2 * before
    assert old < set(study.path.glob("waves/0*"))
    assert study.redo() == []


def test_redo_keeps_the_waves_before_the_first_stale_one(study):
    first = study.status().waves[0]
    study.withdraw([f"r{number:04d}" for number in range(16, 28)])
    assert [wave.number for wave in study.redo()] == [2]
    assert study.status().waves[0] == first


def test_undo_gives_back_the_earlier_region_and_keeps_the_runs(study):
    waves = study.status().waves
    assert "Give 0 to 2" in refusal(study, "undo", "--to", 3)
    assert nroy("undo", study).code == 0
    assert (study.status().waves, study.region.volume) == (waves[:1], waves[0]["volume"])
    assert study.wave().volume == waves[1]["volume"]
    assert nroy("undo", study, "--to", 0).code == 0
    assert (study.region.volume, study.status().runs) == (1, {"default": 30})
    assert "no wave" in refusal(study, "undo", code=1)


def test_an_empty_region_is_a_verdict_from_which_nothing_is_drawn(study):
    edit(study, "y,1,", "y,5,", "observations.csv")
    assert nroy("redo", study, "-j", 1).code == 0
    assert (study.status().verdict, study.status().volume) == ("empty", 0)
    assert "empty" in refusal(study, "sample", "-n", 3, code=1)
    assert "look for a match" in nroy("design", study, "-n", 10).err
    assert nroy("wave", study, "-j", 1).code == 0
    for command in ("sample", "design"):
        assert "empty" in refusal(study, command, "-n", 3, code=1)


def test_check_and_predict_add_their_columns_and_leave_the_users_as_text(study, points):
    reply = nroy("check", study, points)
    assert [line.split(",")[2:3] + line.split(",")[4:] for line in reply.out.splitlines()] == [
        ["label", "ruled_out", "ruled_out_in", "ruled_out_by"],
        ["'=1+1", "false", "", ""],
        ["007", "true", "1", "y"],
        ["<b>", "true", "1", "y"],
    ]
    predicted = nroy("predict", study, points).table
    assert list(predicted) == ["b", "a", "label", "y_mean", "y_sd"]
    assert np.allclose(predicted.y_mean, POINTS.a + POINTS.b**2, atol=0.02)
    pd.testing.assert_frame_equal(study.predict(predicted), predicted, rtol=1e-12)


def test_points_are_matched_by_name_in_any_container(study):
    expected = [True, False, False]
    forms = [POINTS, POINTS.to_dict("list"), POINTS.to_dict("records"), POINTS.to_records()]
    for form in [*forms, POINTS[["a", "b"]].to_numpy(), POINTS.set_axis([7, 7, 7])]:
        assert study.region.contains(form).tolist() == expected
        assert study.check(form).ruled_out.tolist() == [not inside for inside in expected]
    assert study.region.contains(POINTS.iloc[0]).tolist() == [True]
    with pytest.raises(InputError, match="a, b"):
        study.region.contains(np.zeros((4, 3)))


def test_a_table_of_no_points_gives_no_rows(study):
    assert list(study.predict(POINTS[:0])) == ["b", "a", "y_mean", "y_sd"]
    assert len(study.check(POINTS[:0])) == len(study.region.contains(POINTS[:0])) == 0


def test_a_point_outside_the_box_is_named_and_not_in_the_region(study, tmp_path):
    (file := tmp_path / "far.csv").write_text("a,b\n0.75,0.5\n1.5,0\n")
    for command in ("check", "predict"):
        assert "far.csv, row 3" in nroy(command, study, file).err
    assert study.region.contains(file).tolist() == [True, False]


def test_a_saved_sample_is_distinct_repeatable_and_not_ruled_out(study, tmp_path):
    file = tmp_path / "sample.csv"
    assert nroy("sample", study, "-n", 300, "-o", file).out == ""
    checked = study.check(file)
    assert len(checked.drop_duplicates()) == 300
    assert not checked.ruled_out.any()
    assert checked[["a", "b"]].equals(study.sample(300))
    assert not study.sample(300, seed=2).equals(study.sample(300))


def test_status_counts_the_acceptable_runs_that_did_match(study):
    design = nroy("design", study, "-n", 5, "--acceptable").table
    assert study.region.contains(design).all()
    study.add(design.assign(y=[1.0, 1.05, 0.95, 1.2, None]))
    assert study.status().acceptable == {"runs": 5, "matched": 3}
    assert "3 of 5 acceptable runs" in nroy("status", study).out
