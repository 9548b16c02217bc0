"""A study from someone else runs none of its code until this user has agreed."""

import shutil

import pytest

from nroy import StateError, Study
from tests.support.studies import append, contents, create, nroy, runs

FORMS = """
import pathlib
pathlib.Path(__file__).with_name("ran").touch()

def f(x):
    return x["b"] ** 2
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    study = create(tmp_path_factory.mktemp("original"), outputs={"y": {"basis": ["forms.py:f"]}})
    (study.path / "forms.py").write_text(FORMS)
    study.add(runs(12))
    study.wave()
    (study.path / "ran").unlink()
    runs(3, seed=1).to_csv(study.path / "points.csv", index=False)
    return study.path


@pytest.fixture
def study(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "study"))
    return Study.open(tmp_path / "study", jobs=1, quiet=True)


@pytest.mark.parametrize(
    "arguments",
    [
        *("report", "sample -n 1", "check points.csv", "predict points.csv", "validate points.csv"),
        *("plot", "calibrate", "tune", "sensitivity"),
    ],
)
def test_a_command_that_only_reads_runs_none_of_its_code(study, arguments):
    command, *options = arguments.split()
    reply = nroy(command, study, *options, "-j", 1)
    assert not (study.path / "ran").exists()
    assert (reply.code, "forms.py:f" in reply.err, "nroy trust" in reply.err) == (1, True, True)
    assert nroy("status", study).code == nroy("runs", study).code == 0


def test_trust_lasts_but_does_not_travel_with_the_folder(study, tmp_path, monkeypatch):
    before = contents(study.path)
    assert nroy("trust", study).code == 0
    assert contents(study.path) == before
    assert len(Study.open(study.path).sample(1)) == 1
    with pytest.raises(StateError, match=r"study\.trust\(\)"):
        Study.open(shutil.copytree(study.path, tmp_path / "copy")).sample(1)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert nroy("sample", study, "-n", 1).code == 1


def test_another_study_in_the_place_of_a_trusted_one_is_not_trusted(study, original):
    study.trust()
    shutil.rmtree(study.path)
    shutil.copytree(original, study.path, copy_function=shutil.copy)
    assert nroy("sample", study, "-n", 1).code == 1


@pytest.mark.parametrize("change", [lambda s: s.add(runs(1, seed=2)), lambda s: s.undo()])
def test_changing_a_study_trusts_it(study, change):
    change(study)
    assert nroy("predict", study, "points.csv", "-j", 1).code == 0


def test_saving_a_study_passes_on_only_the_trust_that_it_has(study, tmp_path):
    assert nroy("sample", study.save(tmp_path / "first"), "-n", 1).code == 1
    study.trust()
    assert nroy("sample", study.save(tmp_path / "second"), "-n", 1).code == 0


def test_with_no_home_to_write_in_a_study_can_still_be_changed_and_read(study, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(study.path / "study.toml"))
    study.add(runs(1, seed=2))
    assert len(study.sample(1)) == 1


def test_reading_starts_no_cluster_that_the_study_names(tmp_path, monkeypatch):
    study = create(tmp_path / "study")
    study.add(runs(12))
    append(study, '[executor]\nkind = "slurm"\nanalysis = true\nsetup = ["touch ran"]')
    monkeypatch.setattr("nroy.runners.clusters.cluster_map", lambda *_: pytest.fail("It started."))
    copy = Study.open(shutil.copytree(study.path, tmp_path / "copy"), jobs=1, quiet=True)
    assert len(copy.predict(runs(2))) == 2


@pytest.mark.parametrize("form", [{"newline": "\r\n"}, {"encoding": "utf-8-sig"}])
def test_a_basis_file_saved_on_windows_leaves_its_wave_fresh(study, form):
    (study.path / "forms.py").write_text(FORMS, **form)
    assert study.status().stale == []
    (study.path / "forms.py").write_text(FORMS.replace("** 2", "** 3"), **form)
    assert study.status().stale == ["wave 1: output y changed"]
