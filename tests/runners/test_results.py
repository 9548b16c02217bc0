"""What a simulator returns is never misread, wherever it is called."""

import json
import os
import re
import runpy
from pathlib import Path

import pytest

from nroy import Study
from nroy.errors import InputError
from tests.support import studies
from tests.support.simulators import COMMAND, FUNCTION, Scratch

ODD = """
import numpy as np

def simulate(inputs, *_):
    hidden = np.ma.masked_equal([-999.0], -999)
    odd = {"text": "diverged", "array": np.ones(3), "complex": 1j, "y_sd": -1}
    return {"y": inputs["a"], "masked": np.ma.masked, "hidden": hidden, **odd}

def together(inputs):
    a = inputs["a"]
    hidden = np.ma.masked_array(a, mask=True)
    odd = {"text": ["diverged"] * len(a), "array": np.ones((len(a), 3)), "complex": a * 1j}
    return {"y": np.ma.masked_array(a), "masked": list(hidden), "hidden": hidden, **odd}
"""
FORKING = """
import os, sys

def fork(ending):
    if (child := os.fork()) == 0:
        ending()
        return None
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

fork(lambda: None)

def simulate(inputs, *_):
    if fork(lambda: None) is None:
        return {"y": -1}
    assert [fork(lambda: sys.exit(3)), fork(lambda: 1 / 0)] == [3, 1]
    return {"y": inputs["a"]}
"""


def runs_of(tmp_path, source, simulator, outputs=("y",), quiet=True):
    (tmp_path / "odd.py").write_text(source)
    study = studies.create(tmp_path / "study", simulator=simulator, outputs=list(outputs))
    study.workspace().console.quiet = quiet
    study.design(3)
    study.run()
    return study.runs(details=True)


@pytest.mark.parametrize("way", ["apart", "here", "vectorised"])
def test_masked_and_unusable_outputs_are_missing_and_the_others_kept(tmp_path, way, capsys):
    (tmp_path / "odd.py").write_text(ODD)
    simulator = {
        "apart": {"python": "../odd.py:simulate"},
        "here": runpy.run_path(tmp_path / "odd.py")["simulate"],
        "vectorised": {"python": "../odd.py:together", "vectorised": True},
    }[way]
    missing = ["masked", "hidden", "text", "array", "complex"]
    runs = runs_of(tmp_path, ODD, simulator, ["y", *missing], quiet=False)
    assert runs.y.tolist() == runs.a.tolist()
    assert runs[missing].isna().all(axis=None)
    assert runs.unusable.str.contains("'diverged' for text").all()
    assert capsys.readouterr().err.count("stored as missing") == 1


@pytest.mark.parametrize("masked", ["np.ma.masked", "np.ma.masked_all(1)", "{'y': np.ma.masked}"])
def test_a_run_whose_only_output_is_masked_fails(tmp_path, masked):
    (tmp_path / "model.py").write_text(f"import numpy as np\nsimulate = lambda *_: {masked}")
    (result,) = Scratch(tmp_path, ["ok"], **FUNCTION).run()
    assert "no finite output" in result.error


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("vectorised", [False, True])
def test_only_the_parent_of_a_simulator_that_forks_answers(tmp_path, vectorised):
    parent = os.getpid()
    try:
        simulator = {"python": "../odd.py:simulate"} | ({"vectorised": True} if vectorised else {})
        runs = runs_of(tmp_path, FORKING, simulator)
    finally:
        if os.getpid() != parent:
            os._exit(99)
    assert runs.y.tolist() == runs.a.tolist()


def test_an_import_that_hangs_times_out_and_fails_no_run(tmp_path, monkeypatch):
    monkeypatch.setattr("nroy.runners.preparing._LEAST_LOAD_SECONDS", 0, raising=False)
    (tmp_path / "slow.py").write_text("import time\ntime.sleep(20)\nsimulate = lambda *_: 1")
    with pytest.raises(InputError, match=r"slow\.py:simulate was still being imported"):
        Scratch(tmp_path, ["ok"] * 2, python="slow.py:simulate", timeout=0.5).run()
    assert not any(result.error for result in Scratch(tmp_path, ["ok"] * 2, **FUNCTION).run())


@pytest.mark.parametrize("text", ["x = 0.5", "x = {x} or ${x}", "{# {{ x }} #}{{ study }}"])
def test_a_template_that_is_the_same_for_every_run_is_refused(tmp_path, text):
    (tmp_path / "params.in").write_text(text)
    study = Scratch(tmp_path, ["ok"], template="params.in", **COMMAND)
    with pytest.raises(InputError, match=r"params\.in has no placeholder"):
        study.run()
    assert study.calls() == [0]


def test_a_report_holds_no_absolute_path_from_a_new_or_an_old_error(tmp_path):
    study = studies.create(tmp_path / "Jane Doe" / "study")
    (study.path / "model.py").write_text(
        "import os\nsimulate = lambda *_: open(os.path.abspath('grid.dat'))"
    )
    study.design(4)
    study.run()
    assert (
        study.runs(details=True).error[0].endswith("'runs/r0001/grid.dat'. See runs/r0001/log.txt")
    )
    old = {
        "r0002": "The simulator exited with status 1. See /old/Jane Doe/s/runs/r0002/log.txt",
        "r0003": "The simulator raised OSError: '/data/Jane Doe/grid.nc' or /u/Jane/a.nc, at 1/2/3",
        "r0004": f"The simulator raised OSError: cannot write to {Path.home()}",
    }
    for file in study.path.glob("events/*.json"):
        text = file.read_text()
        for run, error in old.items():
            stored = study.runs(details=True).set_index("run").error[run]
            text = text.replace(json.dumps(stored), json.dumps(error))
        file.write_text(text)
    Study.open(study.path, quiet=True).report()
    page = (study.path / "report.html").read_text()
    for shown in ["See runs/r0002/log.txt", "/grid.nc", "/a.nc, at 1/2/3", "write to ~"]:
        assert shown in page
    assert not re.search("Jane[ /]", page)
