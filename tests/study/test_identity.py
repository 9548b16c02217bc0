"""A run is never taken for another: a hand-picked one, another copy's, or one across a rename."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from nroy import InputError, Study
from tests.support.studies import append, create, edit, nroy, refusal, runs, simulated


@pytest.fixture
def study(tmp_path):
    return create(tmp_path / "study")


@pytest.fixture
def line(tmp_path):
    """With one input, and ten runs pending."""
    study = create(tmp_path / "line", inputs={"a": (0, 1)})
    study.design(10)
    return study


def near_a_round_number(study):
    design = study.runs()
    gaps = (design.a - design.a.round(1)).abs()
    run = design.loc[gaps.idxmin()]
    assert 0 < abs(run.a - round(run.a, 1)) < 0.02
    return run


def saved(study, frame):
    frame.to_csv(file := study.path.parent / "table.csv", index=False)
    return file


def test_a_hand_picked_run_does_not_take_over_a_pending_one(line):
    run = near_a_round_number(line)
    reply = nroy("add", line, saved(line, pd.DataFrame({"a": [round(run.a, 1)], "y": 80})))
    assert f"Still pending: {run.run}" in reply.err
    line.add(pd.DataFrame({"run": [run.run], "a": run.a, "y": 78}))
    stored = line.runs().dropna()
    assert stored[["a", "y"]].to_numpy().tolist() == [[run.a, 78], [round(run.a, 1), 80]]


@pytest.mark.parametrize("steps", [11, 101])
def test_a_hand_picked_grid_takes_over_nothing(line, steps):
    line.add(pd.DataFrame({"a": np.linspace(0, 1, steps).round(2), "y": 1}))
    assert line.status().pending == 10


@pytest.mark.parametrize("digits", [2, 3])
def test_a_whole_rounded_design_settles_it_even_beside_a_hand_picked_row(line, digits):
    design = line.runs()
    tenths = np.setdiff1d(design.a.round(1), design.a.round(2))  # so that it equals no other row
    picked = min(tenths, key=lambda tenth: (design.a - tenth).abs().min())
    ids = line.add(pd.DataFrame({"a": [picked, *design.a.round(digits)], "y": range(11)}))
    assert line.status().pending == 0
    assert ids == ["r0011", *design.run]


def test_the_real_result_of_a_run_that_a_rounded_row_settled_is_kept(study):
    design = study.design(3)
    study.add(design[["a", "b"]].round(3).assign(y=80))
    for _ in range(2):
        assert study.add(pd.DataFrame({"run": ["r0002"], "y": 78})) == ["r0004"]
    assert study.runs().iloc[-1, 3:].tolist() == [design.a[1], design.b[1], 78]


@pytest.mark.parametrize(("given", "expected"), [(80, [80, 78]), (78, [78]), (None, [78])])
@pytest.mark.parametrize("in_memory", [True, False])
def test_a_result_that_arrives_after_a_table_settled_its_run_is_kept(
    tmp_path, given, expected, in_memory
):
    def overtaken(inputs):
        study.add(pd.DataFrame({"run": ["r0001"], "y": [given]}))
        return 78

    path = None if in_memory else tmp_path
    study = Study.create(path, {"a": (0, 1)}, ["y"], simulator=overtaken, quiet=True)
    (designed,) = study.design(1).a
    study.run()
    assert study.runs().y.tolist() == expected
    assert set(study.runs().a) == {designed}


def test_a_finished_result_that_was_not_yet_collected_survives_add(study):
    design = study.design(1)
    shutil.copytree(study.path / "events", before := study.path.parent / "events")
    study.run()
    shutil.rmtree(study.path / "events")
    before.rename(study.path / "events")
    study.add(design.assign(y=80))
    study.run()
    assert study.runs().y.tolist() == [80, *simulated(design).y]


def test_add_cancels_the_job_of_a_run_that_it_settles(study, monkeypatch):
    design, cancelled = study.design(2), []
    for run in design.run:
        (study.path / "runs" / run).mkdir(parents=True)
    monkeypatch.setattr("nroy.runners.execute.cancel", cancelled.append)
    study.add(design.head(1).assign(y=1))
    assert cancelled == [study.path / "runs" / "r0001"]


def test_rows_are_stored_in_the_state_that_marks_them(study):
    design = study.design(2)
    table = runs(4).assign(state=["Done", "failed", "Withdrawn", "TIMEOUT"])
    for _ in range(2):
        study.add(table, design.assign(y=5.0, state=["FAILED", "Withdrawn"]))
    stored = study.runs(details=True)
    assert stored.state.tolist() == ["failed", "withdrawn", "done", "failed", "failed"]
    assert "y = 5.0" in stored.error[0]
    assert 'row 3: state "odd"' in refusal(
        study, "add", saved(study, runs(2).assign(state=["done", "odd"]))
    )
    done = saved(study, stored.iloc[[2], :6].assign(state="failed"))
    assert "mark it as withdrawn" in refusal(study, "add", done)


@pytest.fixture
def copies(study, tmp_path):
    """Each has designed runs of its own since they parted, and the second has made its."""
    study.add(runs(2))
    other = Study.open(shutil.copytree(study.path, tmp_path / "other"), quiet=True)
    edit(other, "seed = 1", "seed = 2")
    study.design(4)
    other.add(simulated(other.design(3))[["run", "y"]])
    return study, other


def test_the_events_of_another_copy_are_refused_by_name(copies):
    study, other = copies
    shutil.copy(other.path / "events/000003.json", study.path / "events")
    for command in ("runs", "status", "wave"):
        assert "000003.json does not follow" in refusal(study, command)


@pytest.mark.parametrize(
    "name", ["000002 (Ann's conflicted copy 2027-01-04).json", "000002.sync-conflict-20270104.json"]
)
def test_a_conflicted_copy_of_an_event_is_refused_unless_it_is_the_same(copies, name):
    study, other = copies
    shutil.copy(study.path / "events/000002.json", study.path / "events" / name)
    assert len(study.runs()) == 6
    shutil.copy(other.path / "events/000002.json", study.path / "events" / name)
    assert name in refusal(study, "status")


def test_adding_each_others_run_tables_merges_two_copies(copies):
    study, other = copies
    for _ in range(2):
        study.add(other.runs())
    assert study.runs().state.tolist() == ["done"] * 2 + ["pending"] * 4 + ["done"] * 3
    study.add(simulated(study.runs().query("state == 'pending'")))
    other.add(study.runs())
    one, two = (s.runs()[["a", "b", "y"]].sort_values("a", ignore_index=True) for s in copies)
    assert one.equals(two) and one.equals(simulated(one)) and len(one) == 9


RENAMES = {
    "input": ("a = {", "drag = {", 'drag = {formerly = "a", ', "a", "drag"),
    "input with a default": (
        "a = {",
        "c = {default = 0, ",
        'c = {formerly = ["x", "a"], default = 0, ',
        "a",
        "c",
    ),
    "output": ("y = {", "z = {", 'z = {formerly = "y"', "y", "z"),
    "level": ('name = "high"', 'name = "fine"', 'name = "fine"\nformerly = "high"', "high", "fine"),
}


@pytest.mark.parametrize("what", RENAMES)
def test_a_rename_is_noticed_and_formerly_keeps_the_runs(tmp_path, what):
    stated, bare, proper, old, new = RENAMES[what]
    study = create(tmp_path, levels={"high": 1})
    study.add(table := runs(12))
    volume, before = study.wave(outputs=["y"]).volume, study.runs()
    edit(study, stated, bare)
    if what == "output":
        edit(study, "y,1", "z,1", "observations.csv")
    for command in ("status", "redo"):
        assert f'formerly = "{old}"' in refusal(study, command)
    edit(study, bare, proper)
    assert study.runs().equals(before.rename(columns={old: new}).replace(old, new))
    assert study.redo()[-1].volume == pytest.approx(volume, rel=0.2)
    assert study.add(table.assign(level="high")) == before.run.tolist()
    assert len(study.predict(table)) == 12


def test_observations_and_standard_errors_follow_a_renamed_output(study):
    study.add(runs(12).assign(y_sd=0.001))
    edit(study, "y = {", 'z = {formerly = "y"')
    assert list(study.runs())[5:] == ["z", "z_sd"]
    assert study.wave().volume < 0.3


def test_renaming_one_of_several_outputs_is_pointed_out(tmp_path):
    study = create(tmp_path, outputs=["y", "w"])
    study.add(runs(3).assign(w=1, seed=[1, 2, 3]))
    edit(study, "w = {}", "w = {}\nnew = {}")
    assert "formerly" not in nroy("status", study).err
    edit(study, "w = {}\n", "")
    assert 'formerly = "w"' in nroy("status", study).err


def test_an_input_that_is_replaced_and_not_renamed_is_listed_as_ignored(study):
    study.add(runs(3))
    edit(study, "a = {", "c = {default = 0.5, ")
    append(study, '[runs]\nignore = ["a"]')
    assert study.runs().c.tolist() == [0.5] * 3


def test_a_former_name_that_is_in_use_is_refused():
    with pytest.raises(InputError, match='b was formerly "a", but that name is in use'):
        Study.create(None, {"a": (0, 1), "b": {"min": 0, "max": 1, "formerly": "a"}})


def test_a_command_that_still_writes_the_former_name_loses_no_run(tmp_path):
    script = f"open('outputs.json', 'w').write({json.dumps({'y': 3})!r})"
    simulator = {"command": ["{python}", "-c", script]}
    study = create(tmp_path, outputs={"z": {"formerly": "y"}}, simulator=simulator)
    study.design(1)
    study.run()
    assert study.runs().z.tolist() == [3]
