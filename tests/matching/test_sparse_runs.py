"""Studies whose runs are few, or lack a level, an output or a setting of the controls."""

import numpy as np
import pandas as pd
import pytest

from nroy import InputError, StateError, Study
from tests.support.studies import OBSERVED, create, runs

LEVELS = {"low": 0.1, "high": 1}
LINK = {"a_sd": 0.01, "b_sd": 0.01, "gamma": 0.01}
RANGE = {"min": 0, "max": 1}


def controlled(path, control, **changes):
    inputs = {"a": (0, 1), "b": (0, 1), "c": control | {"role": "control", "observed_at": 0}}
    return create(path, inputs=inputs, **changes)


def at_control(table, c):
    return table.assign(c=c, y=table.y + c)


def test_a_constant_cheap_level_rules_nothing_out_at_the_matched_one(tmp_path):
    study = create(tmp_path, levels=LEVELS)
    study.add(runs(300).assign(level="low", y=0.0))
    assert study.wave().volume == 1


def test_a_constant_is_released_by_a_dear_run_though_cheap_ones_agree(tmp_path):
    study = create(tmp_path, levels=LEVELS)
    study.add(runs(300).assign(level="high", y=0.0), runs(3).assign(level="low", y=0.0))
    assert study.wave().verdict == "empty"
    study.add(runs(1, 1).assign(level="low", y=0.0), runs(1, 2).assign(level="high", y=0.5))
    assert study.wave().given_back == 1
    assert study.region.contains(runs(1, 2)).all()


def test_a_stated_link_does_not_bridge_an_unlinked_level_below_it(tmp_path):
    study = create(tmp_path, levels=["low", "middle", {"name": "high", "link": LINK}])
    study.add(runs(12).assign(level="low"))
    with pytest.raises(StateError, match='Nothing links the level "middle"'):
        study.wave()
    with pytest.raises(StateError, match='too few runs at level "middle"'):
        study.predict([0.5, 0.5])
    study.add(runs(3, 1).assign(level="middle"))
    assert study.wave().volume < 1


@pytest.mark.parametrize("control", [RANGE, {"choices": [0, 1, 2]}], ids=["range", "choices"])
def test_an_observation_cuts_only_once_runs_can_show_its_controls(tmp_path, control):
    study = controlled(tmp_path, control)
    study.add(at_control(runs(15), 1))
    first = study.wave()
    assert first.volume == 1
    assert "the setting of c" in first.set_aside["y"]
    study.add(at_control(runs(15, 1), 0))
    assert study.wave().volume < 0.5
    assert study.region.contains([0.75, 0.5])


def test_acceptable_runs_are_judged_by_the_observations_at_their_own_controls(tmp_path):
    observed = pd.concat([OBSERVED.assign(c=0), OBSERVED.assign(c=1, value=2.0)])
    study = controlled(tmp_path, {"choices": [0, 1]}, observations=observed)
    study.add(at_control(runs(15), 0), at_control(runs(15, 1), 1))
    study.wave()
    study.add(study.design(3, acceptable=True).assign(y=1.0))
    assert study.status().acceptable == {"runs": 3, "matched": 3}


@pytest.mark.parametrize("rows", [[0, 12], list(range(12))], ids=["two runs", "cheap runs only"])
def test_an_output_that_cannot_be_emulated_does_not_hold_back_the_others(tmp_path, rows):
    study = create(tmp_path, outputs=["y", "z"], levels=LEVELS)
    table = runs(16).assign(level=["low"] * 12 + ["high"] * 4)
    study.add(table.assign(z=table.a[rows]))
    predicted = study.predict([0.5, 0.5]).iloc[0]
    assert predicted.y_mean == pytest.approx(0.75, abs=0.05)
    assert np.isnan(predicted.z_mean)
    assert list(study.forecast(prior=True).output) == ["y"]
    with pytest.raises(StateError, match=r"z .* runs"):
        study.forecast(outputs="z", prior=True)


def test_a_region_of_one_discrete_setting_can_be_designed_in(tmp_path):
    steps = {"choices": [0, 1, 2, 3], "ordered": True}
    study = create(tmp_path, inputs={"a": steps, "b": steps})
    grid = [(a, b, a + 10 * b) for a in range(4) for b in range(4)]
    study.add(pd.DataFrame(grid, columns=["a", "b", "y"]))
    study.wave()
    assert study.design(2)[["a", "b"]].to_numpy().tolist() == [[1, 0], [1, 0]]


def test_replicates_at_two_inputs_do_not_stop_validation(tmp_path):
    study, twins = create(tmp_path, levels=LEVELS), pd.concat([runs(2, 1)] * 5)
    noisy = twins.assign(level="high", y=twins.y + 0.001 * np.arange(10))
    study.add(runs(6).assign(level="low"), noisy)
    assert list(study.validate().level) == ["low", "high"]


def test_a_study_with_no_outputs_is_told_to_declare_them(tmp_path):
    study = create(tmp_path, outputs=None, observations=None)
    study.add(runs(5))
    for verb in (study.validate, study.predict):
        with pytest.raises(StateError, match="declares no outputs"):
            verb(runs(2, 1))


def test_a_match_without_costs_is_refused_before_anything_is_stored(tmp_path):
    study = create(tmp_path, levels=["only"])
    study.add(runs(15))
    with pytest.raises(InputError, match='cost of level "only"'):
        study.match(30)
    assert not study.status().waves


def test_a_damaged_cache_is_fitted_again_and_mended(tmp_path):
    study = create(tmp_path)
    study.add(runs(8))
    before = study.predict([0.5, 0.5])
    (file,) = tmp_path.glob("cache/*/arrays.npz")
    file.write_bytes(b"cut short")
    assert Study.open(tmp_path, jobs=1, quiet=True).predict([0.5, 0.5]).equals(before)
    assert np.load(file).files


def test_a_match_goes_on_from_runs_that_are_too_alike_to_fit(tmp_path):
    study = create(tmp_path)
    study.add(pd.DataFrame({"a": [0.2, 0.2, 0.7], "b": 0.0, "y": [0.2, 0.2001, 0.7]}))
    assert study.match(12).volume < 1


def test_a_match_that_cannot_afford_a_link_says_so(tmp_path, capsys):
    create(tmp_path, levels=LEVELS)
    assert Study.open(tmp_path, jobs=1).match(0.5).verdict == "budget"
    assert 'Nothing links the level "high"' in capsys.readouterr().err


def test_a_run_that_meets_the_observations_at_its_own_controls_is_never_ruled_out(tmp_path):
    observations = {"output": ["y", "y"], "value": 5.0, "sd": 0.01, "c": [0, 1]}
    study = controlled(tmp_path, RANGE, observations=pd.DataFrame(observations))
    spike = pd.DataFrame({"a": 0.5, "b": 0.5, "c": [0, 1], "y": 5.0})
    study.add(runs(200).assign(c=np.arange(200) % 2), spike)
    study.wave()
    assert study.region.contains([[0.5, 0.5]])
