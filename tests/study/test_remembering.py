"""A study keeps what it has read, and still sees every change at once."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from nroy import InputError, StateError, Study
from nroy.study import workspace
from tests.support.cube import create, hypercube, matched, runs_of

POINT = {"x0": 0.3, "x1": 0.4}


def total(x):
    return x.sum(axis=1)


@pytest.fixture
def study(tmp_path):
    study = matched(tmp_path, total, 2, 12, [0.7])
    assert study.region.contains(POINT)[0]
    return study


def test_an_unchanged_study_is_read_once(study, monkeypatch):
    first = study.predict(POINT)
    monkeypatch.setattr(workspace, "Ledger", None)
    monkeypatch.setattr(workspace, "read_problem", None)
    assert study.predict(POINT).equals(first)
    assert not study.check(POINT).ruled_out[0]


def test_an_edit_that_keeps_a_files_size_is_seen(study):
    file = study.path / "observations.csv"
    file.write_text(file.read_text().replace("0.7", "0.9"))
    with pytest.raises(StateError, match="stale"):
        study.predict(POINT)
    study.redo()
    assert not study.region.contains(POINT)[0]


def test_what_another_command_stores_is_seen(study):
    assert not study.region.contains([0.9, 0.9])[0]
    Study.open(study.path, quiet=True).undo()
    assert study.region.contains([0.9, 0.9])[0]


def test_damage_to_a_stored_file_is_seen(study):
    (study.path / "events" / "000001.json").write_text("{")
    with pytest.raises(InputError, match="damaged"):
        study.predict(POINT)


def test_new_runs_in_memory_are_seen():
    study = Study.create(None, {"x0": (0, 1), "x1": (0, 1)}, ["y0"], quiet=True)
    study.add(runs_of(lambda x: np.sin(5 * total(x)), hypercube(6, 2)))
    before = study.predict(POINT).y0_sd[0]
    study.add(runs_of(lambda x: np.sin(5 * total(x)), hypercube(40, 2, seed=1)))
    assert study.predict(POINT).y0_sd[0] < before / 3


def test_a_copy_by_pickle_predicts_the_same(study):
    assert pickle.loads(pickle.dumps(study)).predict(POINT).equals(study.predict(POINT))


def imported_by(*command):
    script = (
        f"import json, sys; from nroy.cli import app; app({command}, standalone_mode=False); "
        "print(json.dumps(list(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(json.loads(done.stdout.splitlines()[-1]))


def test_predict_imports_nothing_that_only_a_fit_needs(study, tmp_path):
    (points := tmp_path / "points.csv").write_text("x0,x1\n0.3,0.4\n")
    slow = {"scipy.stats", "scipy.optimize", "scipy.spatial", "sklearn", "matplotlib", "bs4"}
    assert not slow & imported_by("predict", str(study.path), str(points))


def test_status_needs_no_scipy_for_counts(tmp_path):
    study = create(tmp_path, 2, observations={"y0": {"value": 70, "distribution": "poisson"}})
    study.add(runs_of(lambda x: 100 * total(x), hypercube(12, 2)))
    study.wave()
    assert not {"scipy", "numba"} & imported_by("status", str(study.path))
