"""`design --write`."""

import json

import pytest

from tests.support.studies import calls, contents, create, nroy, refusal

TEMPLATE = "# {{ run }}, seed {{ seed }}\na: {{ a }}\nb: {{ '%.3f' % b }}\n"


@pytest.fixture
def study(tmp_path):
    simulator = {"python": "model.py:simulate", "template": "t.j2", "parameter_file": "p.yml"}
    study = create(tmp_path / "study", simulator=simulator)
    (study.path / "t.j2").write_text(TEMPLATE)
    return study


def test_each_run_gets_the_files_that_running_it_would_give(study, tmp_path):
    design = nroy("design", study, "-n", 3, "--write", tmp_path / "new" / "jobs").table
    assert (study.status().pending, calls(study)) == (3, {})
    study.run()
    for run in design.itertuples():
        written, made = tmp_path / "new" / "jobs" / run.run, study.path / "runs" / run.run
        assert f"b: {run.b:.3f}\n" in (written / "p.yml").read_text()
        assert (written / "p.yml").read_bytes() == (made / "p.yml").read_bytes()
        assert json.loads((written / "inputs.json").read_text()) == json.loads(
            (made / "inputs.json").read_text()
        )


def test_alone_it_writes_the_pending_runs_and_may_be_repeated(study, tmp_path):
    assert "No run is pending" in refusal(study, "design", "--write", tmp_path / "jobs", code=1)
    study.design(2, write=tmp_path / "jobs")
    study.design(1)
    assert len(study.design(write=tmp_path / "jobs")) == study.status().pending == 3
    assert sorted(p.name for p in (tmp_path / "jobs").iterdir()) == ["r0001", "r0002", "r0003"]


def test_nothing_is_proposed_if_the_files_could_not_be_written(study, tmp_path):
    (tmp_path / "jobs" / "r0002").mkdir(parents=True)
    (tmp_path / "jobs" / "r0002" / "p.yml").write_text("another study's")
    before = contents(tmp_path / "jobs")
    assert "would be lost" in refusal(study, "design", "-n", 3, "--write", tmp_path / "jobs")
    assert contents(tmp_path / "jobs") == before
    assert "is a file" in refusal(study, "design", "-n", 3, "--write", study.path / "t.j2")
    assert "part of a study" in refusal(study, "design", "-n", 3, "--write", study.path / "events")
    (study.path / "t.j2").write_text("{{ c }}")
    assert "'c' is undefined" in refusal(study, "design", "-n", 3, "--write", tmp_path / "other")
    plain = create(tmp_path / "plain")
    assert "names none" in refusal(plain, "design", "-n", 3, "--write", tmp_path / "other")


def test_replicates_are_not_ignored_when_no_run_is_asked_for(study, tmp_path):
    study.design(2)
    message = refusal(study, "design", "--replicates", 3, "--write", tmp_path / "jobs")
    assert "exactly one of" in message
