"""Simulators on this machine: what they are given, and what becomes of their faults."""

import hashlib
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from pydantic import ValidationError

from nroy.errors import InputError, StateError
from nroy.problem.simulator import Simulator
from tests.support.simulators import COMMAND, FUNCTION, MODEL, Scratch, is_alive, until

either_kind = pytest.mark.parametrize("kind", [FUNCTION, COMMAND], ids=["function", "command"])


@either_kind
def test_a_run_has_its_own_folder_log_seed_and_provenance(tmp_path, kind):
    study = Scratch(tmp_path, ["ok", "ok"], **kind)
    result, folder = study.run()[1], study.jobs[1].folder
    assert (result.outputs, result.error) == ({"y": 2, "y_sd": 0.5, "gap": None}, None)
    assert result.provenance["seed"] == 101
    assert result.provenance["simulator_sha256"] == hashlib.sha256(MODEL.encode()).hexdigest()
    assert (folder / "log.txt").read_text() == "working on 1\n"
    given = json.loads((folder / "inputs.json").read_text())
    assert given == {"inputs": {"x": 1, "act": "ok"}, "level": "low", "seed": 101}


@either_kind
def test_a_fault_fails_only_its_own_run(tmp_path, kind):
    faults = {
        "raise": "diverged",
        "segfault": "signal 11",
        "exit": "status 3",
        "text": "not a number",
        "other": "none of the outputs y",
        "list": "a list",
        "nan": "no finite output",
    }
    first, *failed, last = Scratch(tmp_path, ["ok", *faults, "ok"], **kind).run()
    assert first.error is last.error is None
    for result, cause in zip(failed, faults.values(), strict=True):
        assert result.outputs == {}
        assert cause in result.error
        assert result.error.endswith(f"{result.run}/log.txt")


@either_kind
def test_a_time_out_ends_the_simulator_and_its_children(tmp_path, kind):
    study = Scratch(tmp_path, ["hang", "ok"], timeout=1.5, **kind)
    hung, fine = study.run(workers=1)
    assert "time-out" in hung.error
    assert fine.error is None
    until(lambda: not is_alive(*study.pids(0, "child")))


def test_retries_are_bounded(tmp_path):
    study = Scratch(tmp_path, ["flaky", "raise"], retries=2, **FUNCTION)
    flaky, broken = study.run()
    assert (flaky.error, flaky.provenance["attempts"]) == (None, 2)
    assert broken.error
    assert study.calls() == [2, 3]


def test_a_batch_stops_early_if_its_first_runs_all_fail(tmp_path):
    study = Scratch(tmp_path, ["raise"] * 20, **FUNCTION)
    results = []
    with pytest.raises(StateError, match=r"(?s)first 5 runs all failed.*diverged"):
        results.extend(study.execute(workers=1))
    assert len(results) == sum(study.calls()) == 5


def test_many_short_runs_share_a_few_processes(tmp_path):
    study = Scratch(tmp_path, ["ok"] * 200, **FUNCTION)
    assert [result.outputs["y"] for result in study.run()] == list(range(0, 400, 2))
    assert len({pid for index in range(200) for pid in study.pids(index)}) <= 2


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        ({}, "nothing makes the runs"),
        ({"python": "absent.py:f"}, "does not exist"),
        ({"python": "model.py:simulat"}, 'Did you mean "simulate"'),
        ({"python": "broken.py:f"}, "broken.py, line 2.*no_such_package"),
        ({"python": "os:getcwd"}, r"Make it take \(inputs\)"),
        ({"command": ["./model.py"]}, "not an executable"),
        ({"command": ["{python}", "{study}/absent.py"]}, "absent"),
        ({"command": ["{study}/broken.py"]}, "first line"),
        ({**COMMAND, "template": "typo.in"}, "'xx' is undefined"),
    ],
)
def test_a_simulator_that_cannot_start_is_refused_and_fails_no_run(tmp_path, simulator, message):
    (tmp_path / "broken.py").write_text("\nimport no_such_package")
    (tmp_path / "broken.py").chmod(0o755)
    (tmp_path / "typo.in").write_text("{{ xx }}")
    with pytest.raises(InputError, match=message):
        Scratch(tmp_path, ["ok"] * 3, **simulator).run()
    assert not any(result.error for result in Scratch(tmp_path, ["ok"] * 3, **FUNCTION).run())


def test_a_levels_command_gets_its_arguments_and_parameter_file_without_a_shell(tmp_path):
    (tmp_path / "params.in").write_text('x = {{ x }}, {{ inputs["act"] }}, {{ seed }}\n')
    study = Scratch(tmp_path, ["<a&b>"], template="params.in", **FUNCTION)
    level = "$(touch oops); {run}"
    study.jobs = [replace(study.jobs[0], level=level, command=("echo", "{level}", "{run}", "{x}"))]
    assert "wrote no outputs.json" in study.run()[0].error
    folder = study.jobs[0].folder
    assert (folder / "log.txt").read_text() == f"{level} r0 {{x}}\n"
    assert (folder / "params.in").read_text() == "x = 0, <a&b>, 100\n"


def test_a_function_may_import_its_neighbours_and_return_numpy_values(tmp_path):
    (tmp_path / "near.py").write_text("import numpy as np\ny = np.float32(1.5)\nz = np.ones(1)")
    (tmp_path / "model.py").write_text("from near import *\nsimulate = lambda *_: dict(y=y, z=z)")
    assert Scratch(tmp_path, ["ok"], **FUNCTION).run()[0].outputs == {"y": 1.5, "z": 1}


def test_a_command_must_be_an_argument_list():
    with pytest.raises(ValidationError, match="no shell"):
        Simulator(command="model --fast")


def test_workers_and_status_import_nothing_heavy():
    heavy = {"numpy", "pydantic", "pandas", "dask", "jinja2"}
    modules = "nroy.runners.jobs, nroy.runners.worker, nroy.runners.interpreter"
    code = f"import sys, {modules}; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
