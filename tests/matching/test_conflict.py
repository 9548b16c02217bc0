import numpy as np
import pytest

from nroy import StateError
from nroy.matching.reconciliation import HEADROOM
from nroy.sampling.optimise import minimise
from tests.support.reality import add_runs, observed, stated

BYSTANDERS = {"u": "c", "v": "2 * c"}


def emptied(path, formulas, values, discrepancy=(), **matching):
    """A study of three inputs after one wave, with two more observations that c = 0.5 meets."""
    tables = {"observations": observed({"u": 0.5} | values | {"v": 1.0}, sd=0.02)}
    study = stated(path, tables, "abc", matching=matching, discrepancy=list(discrepancy))
    wave = add_runs(study, formulas | BYSTANDERS).wave()
    return study, wave


def is_reconciled(path, formulas, values, conflict, discrepancy=(), **matching):
    extra = {"name": "extra", "kind": "independent", "sd": conflict["extra_sd"]}
    study, wave = emptied(path, formulas, values, [*discrepancy, extra], **matching)
    closest = [list(conflict["closest"].values())]
    return wave.verdict != "empty" and study.region.contains(closest)[0]


def test_two_observations_that_pull_apart_are_named_with_the_sd_that_reconciles_them(tmp_path):
    formulas, values = {"p": "a", "q": "a", "r": "b"}, {"p": 0.3, "q": 0.7, "r": 0.5}
    study, wave = emptied(tmp_path / "empty", formulas, values)
    conflict = wave.conflict
    assert (wave.verdict, conflict["observations"]) == ("empty", ["p", "q"])
    assert conflict["closest"]["a"] == pytest.approx(0.5, abs=0.002)
    assert conflict["implausibility"] == pytest.approx(0.2 / 0.02, rel=0.01)
    by_hand = np.sqrt((0.2 / (3 - HEADROOM)) ** 2 - 0.02**2)
    assert conflict["extra_sd"] == pytest.approx({"p": by_hand, "q": by_hand}, rel=0.01)
    assert is_reconciled(tmp_path / "again", formulas, values, conflict)
    assert "No input meets p, q together" in repr(study.status())
    with pytest.raises(StateError, match="p, q"):
        study.sample(1)


def test_an_observation_beyond_the_simulators_reach_is_named_alone(tmp_path):
    conflict = emptied(tmp_path, {"p": "a", "q": "a"}, {"p": 1.5, "q": 0.2})[1].conflict
    assert conflict["observations"] == ["p"]


def test_three_observations_that_agree_in_pairs_are_named_together(tmp_path):
    formulas, values = {"p": "a", "q": "b", "sum": "a + b"}, {"p": 0.3, "q": 0.3, "sum": 1.2}
    assert emptied(tmp_path, formulas, values)[1].conflict["observations"] == ["p", "q", "sum"]


def test_a_conflict_between_waves_is_found(tmp_path):
    study = stated(tmp_path, {"observations": observed({"p": 0.3, "r": 0.5, "q": 0.7}, 0.02)}, "ab")
    add_runs(study, {"p": "a", "q": "a", "r": "b"})
    assert study.wave(outputs=["p", "r"]).volume > 0
    assert study.wave(outputs=["q"]).conflict["observations"] == ["p", "q"]


def test_a_wrong_shape_that_only_the_multivariate_rule_sees_is_diagnosed(tmp_path):
    formulas, values = {"p": "a", "q": "a", "r": "b"}, {"p": 0.4, "q": 0.6, "r": 0.5}
    options = {
        "discrepancy": [{"kind": "vertical", "sd": 0.2, "outputs": ["p", "q"]}],
        "rules": ["maximum", "multivariate"],
    }
    conflict = emptied(tmp_path / "empty", formulas, values, **options)[1].conflict
    assert conflict["implausibility"] < 3
    assert conflict["observations"] == ["p", "q"] == list(conflict["extra_sd"])
    # The gap p - q, of 0.2, has the variance 2 (0.02^2 + extra^2), and may use the whole cutoff.
    least = np.sqrt((0.2 / (np.sqrt(16.75) - HEADROOM)) ** 2 / 2 - 0.02**2)
    # Only the sum of the two variances is determined: rounding decides how they share it.
    assert least <= np.sqrt(np.mean(np.square(list(conflict["extra_sd"].values())))) < 1.2 * least
    assert is_reconciled(tmp_path / "again", formulas, values, conflict, **options)


def test_under_the_second_maximum_one_impossible_observation_is_no_conflict(tmp_path):
    formulas, values = {"p": "a", "q": "b"}, {"p": 1.5, "q": -0.2}
    conflict = emptied(tmp_path / "empty", formulas, values, rules=["second"])[1].conflict
    assert conflict["observations"] == ["p", "q"]
    assert is_reconciled(tmp_path / "again", formulas, values, conflict, rules=["second"])


def test_the_search_for_a_witness_finds_a_small_tilted_one_in_twelve_inputs():
    rng = np.random.default_rng(0)
    mixing, centre = rng.normal(size=(12, 12)), rng.uniform(0.2, 0.8, 12)

    def excess(points):
        return np.abs((points - centre) @ mixing).max(axis=1) / 0.01 - 3

    assert excess(minimise(excess, rng.random((120, 12)), rng, 0.0)[None]) <= 0


def test_a_region_stays_empty_through_a_wave_that_uses_no_observation(tmp_path):
    tables = {"observations": observed({"y": 5.0}, sd=0.05)}
    study = stated(tmp_path, tables, "ab", outputs={"y": {}, "z": {}})
    add_runs(study, {"y": "a + b", "z": "a"}, 12).wave()
    wave = study.wave(outputs=["z"])
    assert (wave.verdict, wave.conflict["observations"]) == ("empty", ["y"])
    with pytest.raises(StateError, match=r"region is empty: no input meets y\. .* reconcile it\."):
        study.sample(3)
    assert len(study.design(30)) == 30
