"""A study of a plain function, with no folder."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest

import nroy
from nroy import InputError, StateError, Study

INPUTS, SEEN = {"a": (0, 1), "b": (0, 1)}, {"y": (1.0, 0.02)}
STATED = {"inputs": INPUTS, "observations": SEEN, "quiet": True, "jobs": 1}
POINTS = np.random.default_rng(0).random((2000, 2))


def simulate(x):
    return {"y": x["a"] + x["b"] ** 2}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def study():
    return nroy.match(simulate, budget=20, **STATED)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.runs(), other.runs())
    assert one.status() == other.status()
    pd.testing.assert_frame_equal(one.check(POINTS), other.check(POINTS))
    pd.testing.assert_frame_equal(one.sample(5), other.sample(5))


def test_three_lines_match_a_lambda_and_write_no_file(tmp_path):
    script = """import nroy
study = nroy.match(lambda x: {"y": x["a"] ** 2}, {"a": (0, 1)}, {"y": (0.25, 0.01)}, budget=12)
print(study.region.volume)"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    volume = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert float(volume) == pytest.approx(0.28**0.5 - 0.22**0.5, rel=0.05)
    assert not list(tmp_path.iterdir())


def test_it_equals_a_study_in_a_folder_whose_simulator_is_a_file(study, tmp_path):
    other = Study.create("folder", simulator={"python": "model.py:f"}, **STATED)
    (other.path / "model.py").write_text("def f(x): return {'y': x['a'] + x['b'] ** 2}")
    other.match(20)
    assert_same(study, other)


def test_saved_and_reopened_it_is_unchanged_and_carries_on(study):
    study.undo()
    study.wave()
    study.calibrate(100)
    opened = Study.open(study.save("saved"), simulator=simulate, quiet=True)
    assert_same(study, opened)
    pd.testing.assert_frame_equal(study.forecast(), opened.forecast())
    opened.design(2)
    assert opened.run() == 0


def test_every_verb_works_in_memory_and_only_the_report_is_written(study, tmp_path):
    rival = nroy.match(lambda x: x["a"] + x["b"], budget=12, **STATED)
    candidates = pd.DataFrame({"output": ["y"], "sd": [0.001]})
    design = study.design(2)
    study.add(design.assign(**simulate(design)))
    study.wave()
    study.withdraw("r0001")
    study.redo()
    tables = [study.tune(), study.calibrate(10), study.forecast(), study.sensitivity()]
    tables += [
        study.validate(),
        study.predict(POINTS),
        study.experiments(candidates, against=rival),
    ]
    assert all(len(table) for table in tables)
    assert study.findings() and study.plot("volume").axes and "in memory" in repr(study)
    assert [study.report()] == list(tmp_path.iterdir())


def test_tables_that_a_study_in_memory_names_are_saved_with_it(tmp_path):
    (tmp_path / "forms.py").write_text("def f(x): return x['b'] ** 2")
    matrix = pd.DataFrame([[1e-4]], ["y"], ["y"])
    matrix.to_csv("errors.csv")
    seen = {"file": pd.DataFrame({"output": ["y"], "value": [1.0]}), "covariance": "errors.csv"}
    keys = {
        "outputs": {"y": {"basis": ["forms.py:f"]}},
        "discrepancy": [{"kind": "matrix", "file": matrix}],
    }
    study = nroy.match(simulate, budget=12, **STATED | {"observations": seen}, **keys)
    assert study.status().variance_budget.iloc[0, -2:].tolist() == pytest.approx([1e-4, 1e-4])
    assert_same(study, Study.open(study.save("elsewhere/saved"), quiet=True))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: {"y": 1}, lambda run: 1),
        (lambda x, fidelity: {"y": len(fidelity)}, lambda run: 3),
        (lambda x, k, s: {"y": s}, lambda run: run.seed),
        (lambda x, seed: {"y": seed}, lambda run: run.seed),
        (lambda x, gain=7, *, seed: {"y": gain + seed}, lambda run: 7 + run.seed),
        (lambda *given: {"y": len(given)}, lambda run: 3),
        (lambda x: np.float32(2), lambda run: 2),
    ],
)
def test_a_simulator_is_given_as_many_arguments_as_it_takes(function, expected):
    study = Study.create(None, simulator=function, levels=["low"], **STATED)
    study.design(1)
    study.run()
    (run,) = study.runs(details=True).itertuples()
    assert run.y == expected(run)


def test_a_simulator_that_takes_the_inputs_one_by_one_is_refused_before_any_run():
    with pytest.raises(InputError, match="inputs is a dict") as refusal:
        nroy.match(lambda a, b: a + b, budget=10, **STATED)
    assert refusal.value.study.runs().empty


def test_a_vectorised_simulator_is_called_once_a_batch(study):
    sizes = []

    def together(x):
        sizes.append(len(x["a"]))
        return simulate(x)

    other = nroy.match({"python": together, "vectorised": True}, budget=20, **STATED)
    assert len(sizes) == len(other.status().waves) and sum(sizes) == len(other.runs())
    assert_same(study, other)


@pytest.mark.parametrize("function", [lambda x: 1 / 0, lambda x: {"y": x["a"][:2]}])
def test_a_vectorised_fault_leaves_its_runs_pending(function):
    study = Study.create(None, simulator={"python": function, "vectorised": True}, **STATED)
    study.design(4)
    with pytest.raises(StateError, match="still pending"):
        study.run()
    assert study.status().pending == 4


def test_a_function_from_a_notebook_can_run_in_other_processes():
    offset = 0.5
    study = Study.create(
        None, simulator=lambda x: {"y": offset + os.getpid()}, executor={"workers": 2}, **STATED
    )
    study.design(3)
    study.run()
    assert (study.runs().y % 1 == 0.5).all() and offset + os.getpid() not in study.runs().y.tolist()


def test_a_broken_simulator_stops_early_and_shows_its_own_error():
    with pytest.raises(StateError, match="first 5 runs all failed") as refusal:
        nroy.match(lambda x: x["typo"], budget=40, **STATED)
    assert isinstance(refusal.value.__cause__, KeyError)
    assert refusal.value.study.status().failed == 5


def test_ctrl_c_returns_the_runs_so_far_and_the_match_resumes(study):
    calls = []

    def interrupted(x):
        calls.append(x)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return simulate(x)

    other = nroy.match(interrupted, budget=20, **STATED)
    assert other.runs().y.count() == 3
    other.match(20)
    assert_same(study, other)


def test_running_a_cell_again_repeats_no_run():
    calls = []
    for _ in range(2):
        study = nroy.match(
            lambda x: calls.append(x) or simulate(x), budget=20, path="kept", **STATED
        )
    assert len(calls) == len(study.runs())


def test_a_cell_that_states_something_else_keeps_the_runs_only_if_told_to():
    before = nroy.match(simulate, budget=20, path="kept", **STATED).runs()
    changed = STATED | {"observations": {"y": (0.5, 0.02)}}
    with pytest.raises(InputError, match=r'differs in observations\.csv.*if_exists="update"'):
        nroy.match(simulate, budget=20, path="kept", **changed)
    study = nroy.match(simulate, budget=20, path="kept", if_exists="update", **changed)
    assert study.runs().head(len(before)).equals(before)
    assert study.region.contains([[0.5, 0], [1, 0]]).tolist() == [True, False]
    assert "y,1," in (study.path / "statements/001/observations.csv").read_text()


def test_saving_again_adds_what_is_new_and_never_loses_a_run(study):
    study.save("saved")
    nroy.match(simulate, budget=20, **STATED).save("saved")
    study.design(3)
    study.run()
    study.wave()
    assert_same(study, saved := Study.open(study.save("saved"), quiet=True))
    with pytest.raises(InputError, match="holds runs that this study lacks"):
        nroy.match(simulate, budget=20, **STATED).save("saved")
    with pytest.raises(InputError, match="differ in seed"):
        Study.create(None, seed=2, **STATED).save("saved")
    assert_same(study, saved)


def test_observations_may_be_a_dict_of_values_and_of_limits():
    seen = {"y": {"min": 0.5, "max": 0.7}, "z": [0.5, 0.01]}
    study = nroy.match(lambda x: {"y": x["a"], "z": x["b"]}, INPUTS, seen, 15, quiet=True)
    assert study.region.volume == pytest.approx(0.2 * 0.06, rel=0.1)
    with pytest.raises(InputError, match=r"observation of y is 1\.0\. Give \(value, sd\)"):
        Study.create(None, INPUTS, observations={"y": 1.0})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.sample(0), "^n is 0"),
        (lambda s: s.match(-1), "^budget is -1"),
        (lambda s: s.undo(to=4), "^to is 4"),
        (lambda s: s.design(3, acceptable=True), r"`study\.wave\(\)`"),
        (lambda s: s.calibrate(set={"c": 1}), "^set: there is no input"),
    ],
)
def test_errors_in_python_speak_python(call, message):
    with pytest.raises(nroy.NroyError, match=message):
        call(Study.create(None, **STATED))


def test_a_function_called_here_does_not_repeat_runs_that_a_worker_finished(tmp_path, monkeypatch):
    calls = tmp_path / "calls"

    def counting(x, level, seed):
        with calls.open("a") as file:
            print(seed, file=file)
        return {"y": x["a"]}

    def interrupt(*_):
        raise KeyboardInterrupt

    study = Study.create("folder", simulator=counting, **STATED)
    study.design(3)
    apart = Study.open("folder", 1, True, simulator={"python": counting, "timeout": 60})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("nroy.study.verbs.run.store_results", interrupt)
        apart.run()
    assert study.status().next.startswith("Collect")
    assert study.run() == 0
    runs = study.runs(details=True)
    assert (runs.state == "done").all() and runs.executor[0] == "local"
    assert calls.read_text().split().count(str(runs.seed[0])) == 1


def test_a_function_called_here_never_starts_a_run_that_was_withdrawn_meanwhile():
    calls = []

    def withdrawing(x):
        calls.append(x)
        Study.open("folder", quiet=True).withdraw("r0003")
        return simulate(x)

    study = Study.create("folder", simulator=withdrawing, **STATED)
    study.design(3)
    assert study.run() == 0
    assert len(calls) == 2 and study.runs().state.tolist() == ["done", "done", "withdrawn"]


def test_a_vectorised_sd_that_is_not_one_for_each_run_is_not_dropped_in_silence(capsys):
    together = {"python": lambda x: {"y": x["a"], "y_sd": [0.1, 0.2]}, "vectorised": True}
    study = Study.create(None, simulator=together, **STATED | {"quiet": False})
    study.design(3)
    study.run()
    assert "gave y_sd, but not for each of its 3 runs" in capsys.readouterr().err
    assert (study.runs().state == "done").all()


def test_one_vectorised_sd_serves_every_run():
    together = {"python": lambda x: {"y": x["a"], "y_sd": 0.1}, "vectorised": True}
    study = Study.create(None, simulator=together, **STATED)
    study.design(3)
    study.run()
    assert study.runs().y_sd.tolist() == [0.1] * 3
