"""The command's arguments, exit statuses and streams."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from nroy import Study
from tests.support.studies import append, create, edit, nroy, refusal, runs, simulated

LEVELS = {"low": 0.25, "high": 1}


@pytest.fixture
def study(tmp_path):
    return create(tmp_path / "study", levels=LEVELS)


def test_a_design_is_printed_and_recorded_as_pending_at_the_cheapest_level(study):
    reply = nroy("design", study, "-n", 6)
    assert "6 low runs, at a cost of 1.5" in reply.err
    assert list(reply.table) == ["run", "level", "a", "b"]
    listed = nroy("runs", study).table
    assert listed[list(reply.table)].equals(reply.table)
    assert set(zip(listed.level, listed.state, strict=True)) == {("low", "pending")}
    assert set(nroy("design", study, "-n", 2, "--level", "high").table.level) == {"high"}
    nroy("design", study, "--budget", 3)
    assert 6 < study.status().cost <= 6.5


def test_status_has_the_promised_keys_in_strict_json(study):
    study.add(runs(12).assign(level="high"), runs(2, seed=1).assign(level="low", y=[1, None]))
    assert "study.wave()" in study.status().next
    study.wave()
    status = json.loads(nroy("status", study, "--json").out, parse_constant=pytest.fail)
    assert status["runs"] == {"low": 1, "high": 12}
    assert (status["cost"], status["failed"], status["stale"]) == (12.5, 1, [])
    assert 0 <= status["volume_se"] < status["volume"] == status["waves"][0]["volume"] < 1
    assert (status["waves"][0]["number"], status["verdict"]) == (1, status["waves"][0]["verdict"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("design", "exactly one"),
        ("design -n 2 --budget 2", "exactly one"),
        ("design -n 0", "-n is 0"),
        ("design -n 200001", "200,000"),
        ("design -n 2 --level hihg", 'Did you mean "high"?'),
        ("design -n 2 -o absent/design.csv", "-o absent"),
        ("design --budget 2 --level low", "--level"),
        ("design --budget 0.1", "cheapest run"),
        ("design --budget nan", "positive"),
        ("design --budget 1e12", "200,000"),
        ("design --screening --acceptable", "Give -n"),
        ("sample -n -1", "-n is -1"),
        ("sample -n 100000000", "10,000,000"),
        ("predict absent.csv", "absent.csv"),
        ("add absent.csv", "absent.csv"),
        ("wave --outputs z*", 'no output matches "z*"'),
        ("wave --rule secnod", '"second"'),
        ("run -j 0", "jobs"),
        ("run --detach", 'kind = "slurm"'),
        ("match --budget 9 --detach", 'kind = "slurm"'),
        ("match --budget -1", "positive"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_recorded(study, arguments, message):
    assert message in refusal(study, *arguments.split())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":simulate", ":simulat", 'Did you mean "simulate"?'),
        ('python = "model.py:simulate"', 'command = ["{study}/absent"]', "not an executable"),
        ('[simulator]\npython = "model.py:simulate"', "", "no [simulator]"),
        ("cost = 0.25", "", 'cost of level "low"'),
    ],
)
def test_match_designs_nothing_that_it_could_not_run(study, monkeypatch, old, new, message):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    edit(study, old, new)
    assert message in refusal(study, "match", "--budget", 9)


def test_match_cannot_detach_where_slurm_is_not_installed(study, monkeypatch):
    append(study, '[executor]\nkind = "slurm"')
    monkeypatch.setenv("PATH", "")
    assert "sbatch" in refusal(study, "match", "--budget", 9, "--detach")


@pytest.mark.parametrize(
    "arguments",
    [
        *("status", "runs", "run", "wave", "undo", "redo", "withdraw r0001", "add x.csv"),
        *("design -n 1", "sample -n 1", "match --budget 1", "check x.csv", "predict x.csv"),
    ],
)
def test_a_folder_that_is_no_study_is_refused_and_not_created(tmp_path, arguments):
    assert "nroy init" in refusal(Study(tmp_path / "absent"), *arguments.split())
    assert not (tmp_path / "absent").exists()


def test_help_and_the_light_commands_load_no_numerical_library(tmp_path):
    study = create(tmp_path / "study")
    study.add(runs(12))
    study.wave()
    simulated(study.design(2, acceptable=True)).to_csv(file := tmp_path / "runs.csv")
    path = str(study.path)
    commands = [["--help"], ["add", path, str(file)], ["runs", path], ["status", path]]
    script = f"""
import sys
from nroy.cli import app
for command in {commands}:
    app(command, standalone_mode=False)
    assert command != ["--help"] or "pandas" not in sys.modules
assert not {{"numba", "scipy", "matplotlib", "sklearn"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "of 2 acceptable runs" in done.stdout


def test_thousands_of_rounded_rows_each_find_their_own_pending_run(tmp_path):
    study = create(tmp_path, outputs=["y"])
    design = study.design(3000)
    assert study.add(simulated(design[["a", "b"]]).round(5)) == design.run.tolist()


def test_hundreds_of_outputs_are_listed_in_their_declared_order(tmp_path):
    names = [f"y{k}" for k in range(500)]
    study = create(tmp_path, outputs=names, observations=None)
    outputs = pd.DataFrame(np.random.default_rng(0).random((20, 500)), columns=names)
    study.add(runs(20).join(outputs.iloc[:, ::-1]))
    assert study.runs().iloc[:, 5:].equals(outputs)


def test_predict_and_check_answer_for_the_level_that_is_asked_for(study, tmp_path):
    cheap = runs(20).assign(level="low", y=lambda table: table.y + 0.5)
    study.add(cheap, runs(10, seed=1).assign(level="high"))
    study.wave()
    (file := tmp_path / "points.csv").write_text("level,a,b\nlow,0.75,0.5\nlow,0.25,0.5\n")
    matched, low = (nroy("predict", study, file, *level) for level in ([], ["--level", "low"]))
    assert np.allclose(matched.table.y_mean, [1, 0.5], atol=0.05)
    assert np.allclose(low.table.y_mean, [1.5, 1], atol=0.05)
    assert ("--level" in matched.err, "--level" in low.err) == (True, False)
    checked = nroy("check", study, file, "--each").table
    assert checked.ruled_out.tolist() == [False, True]
    assert np.allclose(checked.implausibility_y, checked.implausibility)
    assert nroy("check", study, file, "--level", "low").table.ruled_out.tolist() == [True, False]
    assert nroy("status", study, "--variances").table.measurement[0] == pytest.approx(0.02**2)
