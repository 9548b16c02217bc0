import numpy as np
import pytest

from nroy.cli import main
from tests.support.inference import study_of


def test_tuning_finds_the_best_choice_and_the_deeper_of_two_minima(tmp_path):
    def simulate(runs):
        lift = runs.kind.map({"a": 0.0, "b": 1.0, "c": 3.0})
        return {"square": runs.x**2 + lift, "tilt": 0.1 * runs.x + lift}

    inputs = {"x": {"min": -2, "max": 2}, "kind": {"choices": ["a", "b", "c"]}}
    observations = {"output": ["square", "tilt"], "value": [2.44, 0.88], "sd": [0.01, 0.1]}
    table = study_of(tmp_path, inputs, simulate, 40, observations).tune()
    assert table[["analysis", "kind"]].to_numpy().tolist() == [["tuned", "b"]]
    assert table.x[0] == pytest.approx(-1.2, abs=1e-3)
    assert table.attrs["chi_squared"] < 0.01


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_a_limit_with_no_error_binds_in_any_units(tmp_path, unit):
    observations = {
        "output": ["y", "z"],
        "value": [0.9 * unit, np.nan],
        "sd": [0.1 * unit, np.nan],
        "max": [np.nan, 1.2 * unit],
    }
    inputs = {"x": {"min": 0, "max": unit}}
    study = study_of(tmp_path, inputs, lambda r: {"y": r.x, "z": 2 * r.x}, 8, observations)
    assert study.tune().x[0] / unit == pytest.approx(0.6, abs=1e-3)


def test_the_others_are_tuned_around_an_input_that_is_set(tmp_path):
    inputs = {"a": {"min": 0, "max": 1}, "b": {"min": 0.1, "max": 10, "scale": "log"}}
    observations = {"output": ["y"], "value": [1.0], "sd": [0.1]}
    study = study_of(tmp_path, inputs, lambda r: {"y": r.a + np.log(r.b)}, 15, observations)
    tuned = study.tune(set={"b": 2}).iloc[0]
    assert (tuned.a, tuned.b) == (pytest.approx(1 - np.log(2), abs=1e-3), 2)


def test_a_setting_with_no_value_exits_with_2(tmp_path, capsys):
    with pytest.raises(SystemExit) as ending:
        main(["tune", str(tmp_path), "--set", "a"])
    assert ending.value.code == 2
    assert "INPUT=VALUE" in capsys.readouterr().err


def test_tuning_keeps_out_of_where_runs_fail(tmp_path):
    def simulate(runs):
        return {"y": runs.x.where(runs.x < 0.6)}

    observations = {"output": ["y"], "value": [0.9], "sd": [0.1]}
    table = study_of(tmp_path, {"x": {"min": 0, "max": 1}}, simulate, 40, observations).tune()
    assert table.x[0] == pytest.approx(0.6, abs=0.03)
    assert table.attrs["chi_squared"] == pytest.approx(((0.9 - table.x[0]) / 0.1) ** 2, rel=0.01)
