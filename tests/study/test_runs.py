"""Storing, recognising, listing and withdrawing runs."""

import shutil

import numpy as np
import pandas as pd
import pytest

from nroy import InputError, StateError
from tests.support.studies import append, calls, create, edit, nroy, refusal, runs, simulated

LEVELS = {"low": 0.25, "high": 1}


@pytest.fixture
def study(tmp_path):
    return create(tmp_path / "study")


def saved(study, frame, name="runs.csv", **options):
    frame.to_csv(study.path.parent / name, index=False, **options)
    return study.path.parent / name


def test_a_file_added_twice_is_stored_once_however_it_was_saved_again(study):
    table = runs(200).assign(y=lambda t: t.y / 1000)
    ids = study.add(file := saved(study, table))
    assert "200 rows already stored" in nroy("add", study, file).err
    assert study.add(pd.read_csv(file)[::-1]) == ids[::-1]
    assert study.add(saved(study, table, float_format="%.15g"), file) == ids + ids
    assert study.runs()[["a", "b", "y"]].equals(table)


def test_equal_inputs_with_other_outputs_are_replicates(study):
    for y in ([1200, 1200], [1203], [1200, 1200, 1200]):
        study.add(pd.DataFrame({"a": 0.5, "b": 0.5, "y": y}))
    assert study.runs().y.tolist() == [1200, 1200, 1203, 1200]
    other = saved(study, pd.DataFrame({"a": 0.5, "b": [0.5, 0.6], "y": 7}))
    assert "replicates: 1 run " in nroy("add", study, other).err


@pytest.mark.parametrize(("offset", "scale"), [(1e12, 1), (0, 1e-9), (0, 1e12)])
def test_runs_are_told_apart_in_any_units(tmp_path, offset, scale):
    study = create(tmp_path, inputs=dict.fromkeys("ab", (offset, offset + scale)))
    first, second = (offset + scale * runs(20, seed) for seed in (0, 1))
    for table in (first, second, first):
        study.add(table)
    assert study.runs()[["a", "b", "y"]].equals(pd.concat([first, second], ignore_index=True))


@pytest.mark.parametrize("form", ["%.17g", "%.6g", "%.3f", "%.2e", "float32"])
def test_rows_with_rounded_inputs_settle_their_pending_runs(study, form):
    design = study.design(30)
    results = simulated(design[["a", "b"]]).sample(frac=1, random_state=0)
    if form == "float32":
        results, form = results.astype(form), None
    ids = study.add(file := saved(study, results, float_format=form))
    assert ids == design.run[results.index].tolist()
    assert study.add(file) == ids
    assert study.add(simulated(design)) == design.run.tolist()
    assert study.runs().state.tolist() == ["done"] * 30


def test_a_run_merely_near_a_pending_one_or_at_another_level_is_new(tmp_path):
    study = create(tmp_path, levels=LEVELS)
    design = simulated(study.design(3)).drop(columns="run")
    study.add(design.assign(a=design.a + 1e-4), design.assign(level="high"))
    assert study.runs().state.tolist() == ["pending"] * 3 + ["done"] * 6


def test_an_id_alone_settles_a_run_and_later_rows_fill_its_gaps(tmp_path):
    study = create(tmp_path, outputs=["y", "z"], levels=LEVELS)
    design = study.design(3)
    study.add(pd.DataFrame({"run": design.run, "y": [1, 2, None]}))
    assert study.runs().state.tolist() == ["done", "done", "failed"]
    study.add(design.drop(columns="run").round(4).assign(z=[4, 5, 6], z_sd=0.5))
    stored = study.runs()
    assert stored[["y", "z", "z_sd"]].fillna(0).to_numpy().tolist() == [
        [1, 4, 0.5],
        [2, 5, 0.5],
        [0, 6, 0.5],
    ]
    assert stored.a.equals(design.a)


def test_a_sheet_that_is_filled_in_over_time_ends_with_each_run_once(study):
    full = runs(6)
    early = full.assign(y=full.y.where(full.index < 2))
    for table in (early, full, early):
        study.add(table)
    assert study.runs().y.equals(full.y)


def test_a_row_that_contradicts_the_run_it_names_is_refused(study):
    study.add(runs(2))
    listed = study.runs()
    assert "r0001 has y" in refusal(study, "add", saved(study, listed.assign(y=7.0)))
    assert "row 2: a is 0.123" in refusal(study, "add", saved(study, listed.assign(a=0.123)))


def test_the_listing_of_one_study_can_be_added_to_itself_or_another(study, tmp_path):
    study.add(runs(4).assign(y=[1, None, 3, 4]))
    study.withdraw("r0001")
    study.design(2)
    nroy("runs", study, "-o", file := tmp_path / "all.csv")
    before = study.runs()
    study.add(file)
    assert study.runs().equals(before)
    other = create(tmp_path / "other")
    assert other.add(file) == other.add(file)
    assert other.runs().state.tolist() == ["failed", "done", "done"]


def test_a_failed_run_is_stored_and_counted_and_a_partial_one_is_done(tmp_path):
    study = create(tmp_path / "study", outputs=["y", "z"])
    rows = ["0.1,0,,", "0.2,0,NaN,NA", "0.3,0,inf,-inf", "0.4,0,NA,1"]
    (file := tmp_path / "runs.csv").write_text("\n".join(["a,b,y,z", *rows]))
    assert "3 failed" in nroy("add", study, file).err
    study.add(file)
    status = study.status()
    assert (status.failed, status.runs, status.cost) == (3, {"default": 1}, 4)


def test_a_column_that_alone_tells_runs_apart_must_be_declared_or_ignored(study):
    table = pd.concat([runs(5).assign(rcp=rcp, y=rcp / 10) for rcp in (26, 45, 85)])
    file = saved(study, table.assign(id=range(15)))
    assert 'the column "rcp"' in refusal(study, "add", file)
    append(study, '[runs]\nignore = ["rcp"]')
    assert len(set(study.add(file))) == 15
    edit(study, "[inputs]", "[inputs]\nrcp = { choices = [26, 45, 85] }")
    assert study.runs().rcp.tolist() == table.rcp.tolist()


def test_a_hidden_input_is_noticed_across_files(study):
    study.add(runs(5).assign(rcp=26))
    with pytest.raises(InputError, match="rcp"):
        study.add(runs(5).assign(rcp=85, y=9.0))
    study.add(runs(5).assign(rcp=26, y=9.0, seed=range(5)))


def test_a_hidden_input_is_noticed_before_any_output_is_declared(tmp_path):
    study = create(tmp_path, outputs=None, observations=None)
    table = pd.concat([runs(5).assign(rcp=rcp) for rcp in (26, 85)]).assign(y=range(10))
    with pytest.raises(InputError, match="rcp"):
        study.add(table)
    assert len(study.add(table.drop(columns="rcp"))) == 10


def test_levels_are_not_mixed_before_they_are_declared(study):
    study.add(runs(3).assign(level="low"))
    high = saved(study, runs(2, seed=1).assign(level="high"))
    assert "low, high" in refusal(study, "add", high)
    append(study, '[[levels]]\nname = "low"\n[[levels]]\nname = "high"')
    study.add(high)
    assert (study.status().runs, study.status().cost) == ({"low": 3, "high": 2}, None)


def test_an_input_added_later_needs_the_value_that_old_runs_had(study):
    study.add(runs(3))
    edit(study, "[inputs]", "[inputs]\ndrag = { min = 0, max = 2 }")
    assert "default" in refusal(study, "wave")
    edit(study, "max = 2 }", "max = 2, default = 1 }")
    assert study.add(runs(3).assign(drag=1), runs(1).assign(drag=1.5))[2:] == ["r0003", "r0004"]
    assert "drag, which is taken as its default" in nroy("add", study, saved(study, runs(4))).err
    assert study.runs().drag.tolist() == [1, 1, 1, 1.5, 1]


def test_a_run_outside_the_range_is_kept_and_a_far_one_points_to_its_cause(tmp_path):
    inputs = {"a": {"min": 1e8, "max": 1e10, "scale": "log"}, "b": (0, 1)}
    study = create(tmp_path / "study", inputs=inputs)
    notes = nroy("add", study, saved(study, runs(2).assign(a=[8.5, 9.5], b=[0.5, 1.2]))).err
    assert "log10" in notes
    assert "row 3: b is 1.2, outside its range" in notes
    assert len(study.runs()) == 2


def test_withdrawn_runs_keep_their_cost_and_can_be_restored(study):
    study.add(table := runs(3))
    study.design(1)
    assert nroy("withdraw", study, "r0002", "r0004").code == 0
    study.add(table.assign(note="again"))
    assert study.runs().state.tolist() == ["done", "withdrawn", "done", "withdrawn"]
    assert (study.status().cost, study.run(), calls(study)) == (4, 0, {})
    assert "r0001 to r0004" in refusal(study, "withdraw", "r0001", "r9")
    nroy("withdraw", study, "r0002", "r0004", "--restore")
    assert study.runs().state.tolist() == ["done", "done", "done", "pending"]


def test_each_run_records_where_it_came_from(study):
    study.add(saved(study, runs(1), "one.csv"), saved(study, runs(1, seed=1), "two.csv"))
    study.design(2)
    study.run()
    details = nroy("runs", study, "--details").table
    assert details.file.tolist()[:2] == ["one.csv", "two.csv"]
    made = details[2:]
    assert np.allclose(made.y, made.a + made.b**2)
    assert made[["started", "seconds", "host", "simulator_sha256"]].notna().all(axis=None)
    seeds = [int((study.path / "runs" / run / "calls").read_text()) for run in made.run]
    assert made.seed.tolist() == seeds
    assert seeds[0] != seeds[1]


def test_a_result_left_by_an_earlier_study_is_not_taken_for_a_new_run(study):
    study.design(1)
    study.run()
    shutil.rmtree(study.path / "events")
    edit(study, "seed = 1", "seed = 2")
    study.design(1)
    with pytest.raises(StateError, match="other inputs"):
        study.run()


@pytest.mark.parametrize("damage", [None, b"", b"[]", b'{"kind": "import"}'])
def test_a_lost_or_damaged_event_is_named(study, damage):
    study.add(runs(1))
    study.add(runs(1, seed=1))
    event = study.path / "events" / "000001.json"
    event.unlink() if damage is None else event.write_bytes(damage)
    assert "000001.json" in refusal(study, "status")


def test_a_result_may_be_added_from_within_its_runs_folder(study, tmp_path, monkeypatch):
    study.design(2)
    (folder := tmp_path / "r0002").mkdir()
    (folder / "outputs.json").write_text('{"y": 1.5}')
    monkeypatch.chdir(folder)
    assert study.add("outputs.json") == ["r0002"]


def test_a_failed_rows_own_number_is_not_taken_for_an_output(tmp_path):
    study = create(tmp_path / "study", outputs=None, observations=None)
    study.add(runs(2).assign(run=[1, 2], state=["done", "failed"]))
    assert study.runs().state.tolist() == ["done", "failed"]
