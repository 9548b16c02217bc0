"""What `match` spends, and how it tests its own verdicts."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import nroy
from tests.support.cube import narrow_ridge
from tests.support.studies import create, demanding, refusal
from tests.support.studies import nroy as command

BOX = {"a": (0, 1), "b": (0, 1)}


def cooling(inputs):
    return {f"T{t}": 20 + inputs["heat"] * 0.5 ** (t / inputs["half_life"]) for t in (5, 30)}


def matched(simulator, observations, budget, inputs=BOX, **options):
    return nroy.match(
        simulator, inputs=inputs, observations=observations, budget=budget, quiet=True, **options
    )


def purposes(study):
    with study.workspace() as workspace:
        return [run.purpose for run in workspace.ledger.runs.values()]


def test_waves_caps_the_further_waves_and_the_budget_is_shared_among_them(tmp_path):
    study = demanding(tmp_path)
    (study.path / "model.py").write_text(
        "import math\ndef simulate(inputs): return math.sin(9 * inputs['a'] * inputs['b']) + 0.5"
    )
    assert command("match", study, "--budget", 30, "--waves", 2).code == 0
    assert [sum(wave["runs"].values()) for wave in study.status().waves] == [15, 30]
    assert len(study.match(45, waves=1).waves) == 3


@pytest.mark.parametrize("waves", [0, -1])
def test_a_cap_of_no_waves_is_refused(tmp_path, waves):
    assert "1 or more" in refusal(create(tmp_path), "match", "--budget", 9, "--waves", waves)


def test_convergence_is_confirmed_with_runs_before_the_match_stops():
    study = matched(lambda x: {"y": x["a"] + x["b"] ** 2}, {"y": (1, 0.05)}, 200)
    status = study.status()
    assert [wave["verdict"] for wave in status.waves[-2:]] == ["converged", "converged"]
    assert purposes(study)[-1] == "confirmation"
    assert status.cost < 50


def test_an_empty_region_is_confirmed_and_the_closest_input_is_by_the_means():
    ranges = {"heat": (30, 90), "half_life": (5, 40)}
    study = matched(cooling, {"T5": (50, 0.5), "T30": (60, 0.5)}, 40, ranges)
    last = study.status().waves[-1]
    heat, half_life = np.meshgrid(np.linspace(30, 90, 601), np.linspace(5, 40, 351))
    y = cooling({"heat": heat, "half_life": half_life})
    best = np.maximum(np.abs(y["T5"] - 50), np.abs(y["T30"] - 60)).argmin()
    assert (last["verdict"], purposes(study)[-1]) == ("empty", "confirmation")
    assert last["conflict"]["closest"] == pytest.approx(
        {"heat": heat.flat[best], "half_life": half_life.flat[best]}, abs=1
    )


def ridge(inputs):
    return {"y": narrow_ridge(np.array([[inputs[name] for name in "abc"]]))[0]}


CUBE = dict.fromkeys("abc", (0, 1))


def test_runs_go_on_filling_the_box_while_the_only_output_is_set_aside():
    study = matched(ridge, {"y": (1, 0.05)}, 60, CUBE, seed=3)
    assert sum(bool(wave["set_aside"]) for wave in study.status().waves) >= 3
    assert pdist(study.runs()[list(CUBE)]).min() > 0.05


@pytest.mark.parametrize("seed", [6, 7])
def test_the_box_is_searched_before_nothing_is_said_to_match(seed):
    study = matched(ridge, {"y": (1, 0.05)}, 60, CUBE, seed=seed)
    assert study.status().waves[0]["verdict"] == "empty"
    assert study.region.contains(np.array([[0.45, 0.5, 0.5]]))[0]


@pytest.mark.parametrize(("budget", "cost"), [(50, 25 + 4), (500, 40 + 4)])
def test_that_search_ends_at_half_the_budget_or_twenty_runs_an_input(budget, cost):
    status = matched(lambda x: {"y": x["a"] + x["b"]}, {"y": (5, 0.05)}, budget).status()
    assert (status.verdict, status.cost) == ("empty", cost)


@pytest.mark.parametrize("asked", [{"n": 48}, {"budget": 100}])
def test_a_design_by_hand_searches_an_empty_region_too(asked):
    study = nroy.Study.create(
        None, CUBE, observations={"y": (1, 0.05)}, simulator=ridge, seed=6, quiet=True
    )
    study.design(12)
    study.run()
    first = study.wave()
    assert first.verdict == "empty"
    assert "escaped the runs so far. To look for one, design 48 more" in " ".join(first.notes)
    assert len(study.design(**asked)) == 48
    study.run()
    study.wave()
    assert study.region.contains(np.array([[0.45, 0.5, 0.5]]))[0]


def test_a_design_is_refused_once_the_box_is_searched_and_no_doubt_is_left():
    study = nroy.Study.create(
        None, BOX, observations={"y": (5, 0.05)}, simulator=lambda x: x["a"] + x["b"], quiet=True
    )
    for count in (10, 33):
        assert len(study.design(count)) == count
        study.run()
        last = study.wave()
    assert (last.verdict, last.notes) == ("empty", [])
    with pytest.raises(nroy.StateError, match="region is empty"):
        study.design(5)


def test_replicates_do_not_count_as_searching():
    study = nroy.Study.create(
        None, BOX, observations={"y": (5, 0.05)}, simulator=lambda x: x["a"] + x["b"], quiet=True
    )
    study.design(10, replicates=4)
    study.run()
    assert "design 30 more" in " ".join(study.wave().notes)
    assert len(study.design(budget=100)) == 30


def test_a_search_runs_no_discrete_setting_twice():
    inputs = {name: {"min": 1, "max": 5, "integer": True} for name in "ab"}
    study = nroy.Study.create(
        None, inputs, observations={"y": (50, 0.05)}, simulator=lambda x: x["a"] + x["b"]
    )
    study.add(
        pd.DataFrame({"a": [1, 2, 3, 4, 5] * 2, "b": [1, 4, 2, 5, 3, 3, 1, 5, 2, 4]}).eval(
            "y = a + b"
        )
    )
    assert "design 15 more" in " ".join(study.wave().notes)
    study.design(budget=100)
    study.run()
    assert len(study.runs()) == len(study.runs().drop_duplicates(["a", "b"])) == 25
    assert not any("escaped" in note for note in study.wave().notes)
