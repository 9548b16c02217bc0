"""Stored studies open whole. Never remake a released format's fixture: it stands for users' own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nroy import InputError, StateError, Study
from nroy.study.storage.stores import FolderStore

TESTS = Path(__file__).parents[1]
FIXTURES = ["format_1", "format_1_corrected", "format_2"]


def copied(tmp_path, name):
    folder = shutil.copytree(TESTS / name / "study", tmp_path / "study")
    return Study.open(folder, jobs=1, quiet=True)


def files(study):
    return {f: f.read_bytes() for f in study.path.rglob("[!.]*") if f.is_file()}


def assert_gives_its_answers(study, name):
    then = pd.read_csv(TESTS / name / "answers.csv")
    now = study.predict(study.check(then[list(study.sample(1))]))
    assert 0 < then.ruled_out.sum() < len(then)
    assert now.ruled_out.tolist() == (~study.region.contains(then)).tolist()
    assert now.ruled_out.tolist() == then.ruled_out.tolist()
    figures = list(then.filter(regex="implausibility|_mean|_sd"))
    np.testing.assert_allclose(now[figures], then[figures], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", FIXTURES)
def test_reading_gives_the_stored_answers_and_writes_nothing(tmp_path, name):
    study = copied(tmp_path, name)
    before = files(study)
    assert_gives_its_answers(study, name)
    assert not study.status().stale
    assert files(study) == before


@pytest.mark.parametrize("name", FIXTURES)
def test_a_new_wave_can_be_made_and_undone(tmp_path, name):
    study = copied(tmp_path, name)
    count, stated = len(study.status().waves), (study.path / "study.toml").read_text()
    assert study.wave().number == count + 1
    assert (study.path / "study.toml").read_text() == stated.replace("format = 1", "format = 2")
    study.undo()
    assert_gives_its_answers(Study.open(study.path, quiet=True), name)
    study.undo()
    assert study.region.volume == study.status().waves[count - 2]["volume"]


def test_a_posterior_in_format_1_is_still_fresh_and_is_drawn_again_the_same(tmp_path):
    study = copied(tmp_path, "format_1_corrected")
    stored = study.forecast(draws=2000)[["a", "b"]]
    then = json.loads((study.path / "results/posterior.json").read_text())["tables"]["draws"]
    np.testing.assert_allclose(stored.head(200), pd.DataFrame(then))
    again = study.calibrate(2000)
    assert (np.abs(again.mean() - stored.mean()) < 0.1 * stored.std()).all()
    np.testing.assert_allclose(again.std(), stored.std(), rtol=0.1)


@pytest.mark.parametrize("writes", range(3))
def test_a_migration_that_is_cut_off_at_any_write_loses_nothing(tmp_path, monkeypatch, writes):
    study, write, done = copied(tmp_path, "format_1"), FolderStore.write, []

    def failing(store, name, content):
        if len(done) == writes:
            raise StateError("killed")
        done.append(write(store, name, content))

    monkeypatch.setattr(FolderStore, "write", failing)
    with pytest.raises(StateError, match="killed"):
        study.wave()
    monkeypatch.undo()
    assert_gives_its_answers(Study.open(study.path, quiet=True), "format_1")
    assert study.wave().number == 3


def test_a_study_from_a_newer_release_is_refused(tmp_path):
    file = copied(tmp_path, "format_2").path / "study.toml"
    file.write_text(file.read_text().replace("format = 2", "format = 3") + "[novelty]\n")
    with pytest.raises(InputError, match=r"format 3 is newer.*Upgrade nroy"):
        Study.open(file.parent)


def test_format_2_names_no_class():
    for record in (TESTS / "format_2").rglob("record.json"):
        assert '"class"' not in record.read_text()
    assert record
