"""Arguments, files and simulators that are a little out of the ordinary."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import nroy
from nroy import InputError, StateError, Study
from tests.support import studies
from tests.support.studies import INPUTS, append, create, edit, refusal, runs

PARTS = "output,value,sd\np,1,0.1\nq,2,0.2\n"


def in_memory(**keys):
    return Study.create(None, INPUTS, jobs=1, quiet=True, **keys)


def file(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def test_observations_with_only_a_header_are_refused(tmp_path):
    with pytest.raises(InputError, match="a header but no observations"):
        in_memory(observations=file(tmp_path, "seen.csv", "output,value,sd\n"))
    study = create(tmp_path / "study")
    file(study.path, "observations.csv", "output,value,sd\n")
    assert "a header but no observations" in refusal(study, "status")


def test_a_row_of_sums_among_observations_is_no_output_unless_it_is_declared(tmp_path):
    seen = file(tmp_path, "seen.csv", f"{PARTS}Total,3,0.3\n")
    with pytest.raises(InputError, match=r"row 4 .* declare it among the outputs"):
        in_memory(observations=seen)
    assert "Total" in in_memory(observations=seen, outputs=["Total"]).runs()
    study = create(tmp_path / "study")
    file(study.path, "observations.csv", seen.read_text())
    assert 'row 4 is labelled "Total"' in refusal(study, "status")


def test_a_space_in_a_header_may_stand_for_an_underscore(tmp_path):
    study = in_memory(outputs=["peak_flux"])
    study.add(file(tmp_path, "runs.csv", "a,b,Peak flux,Peak Flux SD\n0.1,0.2,3,0.5\n"))
    assert study.runs()[["peak_flux", "peak_flux_sd"]].to_numpy().tolist() == [[3, 0.5]]


def test_an_observed_total_with_its_own_error_or_given_by_name_is_an_output(tmp_path):
    assert "total" in in_memory(observations=file(tmp_path, "o.csv", f"{PARTS}total,3,0.1")).runs()
    counts = "output,value,distribution\np,1,poisson\nq,2,poisson\ntotal,3,poisson"
    assert "total" in in_memory(observations=file(tmp_path, "counts.csv", counts)).runs()
    by_name = {"p": (1, 0.1), "q": (2, 0.2), "total": (3, 0.3)}
    assert "total" in in_memory(observations=by_name).runs()


def test_a_quiet_study_gives_no_notices_and_each_run_of_a_batch_has_its_own(capsys, caplog):
    together = {"python": lambda x: {"y": x["a"], "z": ["bad", 1, "worse"]}, "vectorised": True}
    study = in_memory(outputs=["y", "z"], simulator=together)
    study.design(3)
    study.run()
    assert capsys.readouterr().err == caplog.text == ""
    unusable = study.runs(details=True).unusable.fillna("")
    assert [text.partition(" ")[0] for text in unusable] == ["'bad'", "", "'worse'"]


def test_a_function_that_exits_fails_its_run_and_does_not_end_the_session():
    study = in_memory(outputs=["y"], simulator=lambda x: x["a"] if x["a"] < 0.5 else sys.exit(2))
    study.design(4)
    study.run()
    made = study.runs()
    assert set(made.state) == {"done", "failed"}
    assert (made.state == "failed").tolist() == (made.a >= 0.5).tolist()
    study = in_memory(simulator={"python": lambda x: sys.exit(2), "vectorised": True})
    study.design(2)
    with pytest.raises(StateError, match="still pending"):
        study.run()


def test_a_pending_run_gets_a_value_for_a_later_input_that_its_level_lacks(tmp_path):
    study = create(tmp_path, levels={"low": 0.1, "high": 1})
    study.design(1)
    edit(study, "[inputs]\n", '[inputs]\nc = {min = 2, max = 4, levels = ["high"]}\n')
    study = Study.open(tmp_path, quiet=True, simulator=lambda x: x["c"])
    study.run()
    assert study.runs().y.tolist() == study.runs().c.tolist() == [3]


def test_among_columns_of_points_one_value_holds_for_all_and_a_short_list_is_refused():
    study = Study.create(None, {"a": (0, 1), "b": {"min": 0, "max": 1, "default": 0.9}}, quiet=True)
    assert study.check({"a": [0.1, 0.2, 0.3], "b": 0.5}).b.tolist() == [0.5] * 3
    with pytest.raises(InputError, match="differ in length"):
        study.check({"a": [0.1, 0.2, 0.3], "b": [0.5, 0.6]})


def test_surveys_are_merged_at_the_x_of_a_declared_curve():
    rows = [(name, x, x + shift, 0.1) for name, shift in (("p", 0), ("q", 0.1)) for x in range(5)]
    surveys = pd.DataFrame(rows, columns=["survey", "x", "value", "sd"])
    curves = {"f": {"x": pd.Series([1.0, 2.5])}}
    merged = nroy.amalgamate(surveys, study=in_memory(curves=curves)).observations
    assert merged.output.tolist() == ["f@1", "f@2.5"]
    assert merged.value.tolist() == pytest.approx([1.05, 2.55], abs=0.02)
    assert not in_memory(curves=curves, observations=merged).status().stale
    with pytest.raises(InputError, match="states no x"):
        nroy.amalgamate(surveys, study=in_memory(curves={"f": {}}))


@pytest.mark.parametrize(
    "curve",
    [
        {"f": [3, 4], "f_sd": [0.1, 0.2]},
        {"f": {"x": [2, 1], "value": [4, 3], "sd": [0.2, 0.1]}},
        {"x": [2, 1], "f": [4, 3], "f_sd": [0.2, 0.1]},
    ],
)
def test_a_curve_in_json_is_added_as_a_simulator_gives_it(tmp_path, curve):
    study = in_memory(curves={"f": {"x": [1, 2]}})
    file(tmp_path, "one/result.json", json.dumps({"inputs": {"a": 0.1, "b": 0.2}, **curve}))
    study.add(tmp_path)
    assert study.runs()[["f@1", "f@2", "f@2_sd"]].to_numpy().tolist() == [[3, 4, 0.2]]


@pytest.mark.parametrize(
    ("entries", "message"),
    [('"y": 1, "y": 2', 'run.json has "y" twice'), ('"f": [1]', "run.json gives 1 values for f")],
)
def test_json_that_could_be_misread_is_refused(tmp_path, entries, message):
    study = in_memory(outputs=["y"], curves={"f": {"x": [1, 2]}})
    with pytest.raises(InputError, match=message):
        study.add(file(tmp_path, "run.json", f'{{"a": 0.1, "b": 0.2, {entries}}}'))


def test_a_folder_of_runs_may_hold_only_points_of_a_curve(tmp_path):
    file(tmp_path, "run.csv", "a,b,f@1.5\n0.1,0.2,7\n")
    (study := in_memory(curves={"f": {}})).add(tmp_path)
    assert study.runs()["f@1.5"].tolist() == [7]


def test_a_failed_run_in_long_form_is_not_scored():
    from nroy.study.importing.held_out import read_held_out

    held = pd.DataFrame({"a": [0.1, 0.1, 0.5, 0.5], "b": 0.2, "x": [1, 2] * 2, "f": [3, 4, 0, 0]})
    held["state"] = ["done"] * 2 + ["failed"] * 2
    with in_memory(curves={"f": {"x": [1, 2]}}).workspace() as workspace:
        np.testing.assert_array_equal(read_held_out(workspace, held).y, [[3, 4], [np.nan] * 2])


def test_a_reference_run_follows_a_rename(tmp_path):
    study = create(tmp_path)
    file(tmp_path, "reference.csv", "a,b,y\n0.1,0.2,1.5\n")
    append(study, '[[discrepancy]]\nname = "r"\nkind = "reference"\nfile = "reference.csv"')
    edit(study, "y = {}", 'z = {formerly = "y"}')
    edit(study, "a = {", 'c = {formerly = "a", ')
    assert study.workspace().problem.files["r"][["c", "z"]].to_numpy().tolist() == [["0.1", 1.5]]


def test_no_answer_is_written_over_another_or_over_the_study(tmp_path):
    study = create(tmp_path / "study")
    both = tmp_path / "posterior.nc"
    assert "the same file" in refusal(study, "calibrate", "-o", both, "--arviz", both)
    with pytest.raises(InputError, match="is part of a study"):
        study.to_arviz(study.path / "observations.csv")


def test_a_path_may_start_at_the_home_folder_and_a_model_reads_one(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    runs(12).to_csv(tmp_path / "runs.csv", index=False)
    (study := in_memory(outputs=["y"])).add("~/runs.csv")
    model = nroy.load(study.export("~/model.npz"))
    assert model.predict("~/runs.csv")[:, 0] == pytest.approx(runs(12).y, abs=0.01)
    with pytest.raises(InputError, match=f"{tmp_path}/absent/report.html"):
        study.report("~/absent/report.html")


def test_a_count_must_be_whole():
    with pytest.raises(InputError, match=r"draws is 2\.5"):
        in_memory(observations=studies.OBSERVED).forecast(draws=2.5)
