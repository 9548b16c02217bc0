"""Constraints and integers, through every command."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from nroy import InputError, StateError, Study
from tests.support.spaces import CASES
from tests.support.studies import INPUTS, append, create, edit, nroy, refusal, runs

RULES = "def allowed(x):\n    return x['a'] < x['b']\n"


@pytest.fixture(scope="module", params=list(CASES))
def matched(request):
    case = CASES[request.param]
    study = case.study()
    study.match(30, waves=2)
    return case, study


def test_a_match_keeps_to_its_constraint_and_measures_its_share(matched):
    case, study = matched
    exact, sample = case.exact(40_000), study.sample(2000)
    inside = study.region.contains(exact)
    assert case.meets(study.runs()).all() and case.meets(sample).all()
    assert inside[case.matching(exact)].mean() > 0.995
    assert study.region.volume == pytest.approx(inside.mean(), rel=0.1)
    assert inside.mean() < 2 * case.matching(exact).mean()
    assert ks_2samp(sample, exact[inside]).statistic.max() < 0.055
    assert "of the allowed space" in repr(study.status())


def test_the_posterior_and_its_evidence_are_those_within_the_constraint(matched):
    case, study = matched
    exact, (value, sd) = case.exact(200_000), case.observed
    weights = np.exp(-(((case.y(exact) - value) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
    draws, expected = (
        study.calibrate(),
        exact.sample(20_000, replace=True, weights=weights, random_state=0),
    )
    assert case.meets(draws).all()
    assert ks_2samp(draws, expected).statistic.max() < 0.06
    assert draws.attrs["log_evidence"] == pytest.approx(np.log(weights.mean()), abs=0.1)
    assert case.meets(study.tune()[:1]).all()


def test_a_screening_design_keeps_to_the_constraint():
    case = CASES["five shares"]
    assert case.meets(case.study().design(screening=True)).all()


@pytest.fixture(scope="module")
def ordered():
    """y = a + 2 b + c, with a < b."""
    case = CASES["a < b"]
    study = Study.create(
        None,
        dict.fromkeys("abc", (0, 1)),
        observations={"y": (9.0, 0.05)},
        constraints=[case.constraints[0] | {"name": "order"}],
        quiet=True,
    )
    study.add(case.exact(25).assign(y=lambda x: x.a + 2 * x.b + x.c))
    study.wave()
    return study


def test_the_closest_input_to_an_empty_region_is_an_allowed_one():
    study = Study.create(
        None,
        INPUTS,
        observations={"y": (0.5, 0.01)},
        constraints=CASES["a < b"].constraints,
        quiet=True,
    )
    study.add(runs(15).assign(y=lambda x: x.a - x.b))
    closest = study.wave().conflict["closest"]
    assert 0 <= closest["b"] - closest["a"] < 0.02


def test_dependent_inputs_share_variance_as_a_set_and_each_has_a_main_share(ordered):
    # Var a = Var b = 1/18 and Cov = 1/36. E[b | a] = (1 + a) / 2, and E[a | b] = b / 2.
    total = 7 / 18 + 1 / 12
    table = ordered.sensitivity(groups={"last": ["b", "c"]}).set_index("input")
    shares = {"a": 4 / 18, "b": 6.25 / 18, "c": 1 / 12, "a + b": 7 / 18, "last": 6.25 / 18 + 1 / 12}
    assert table.main.to_dict() == pytest.approx(
        {k: v / total for k, v in shares.items()}, abs=0.03
    )
    assert table.total["a + b"] == pytest.approx(7 / 18 / total, abs=0.03)
    assert table.verdict.tolist() == ["dependent", "dependent", "active", "active", "dependent"]
    effect = ordered.sensitivity("effects").query("input == 'a'")
    np.testing.assert_allclose(effect["mean"][:15], 2 * effect.value[:15] + 1.5, atol=0.05)
    with pytest.raises(InputError, match='no input that varies matches "z"'):
        ordered.sensitivity(groups={"g": "z"})


def test_check_names_the_constraint_that_a_point_breaks(ordered):
    found = ordered.check({"a": [0.9, 0.1], "b": [0.1, 0.9], "c": [0.5, 0.5]})
    assert found.ruled_out.all() and found.ruled_out_by.tolist() == ["order", "y"]
    assert found.ruled_out_in.isna().tolist() == [True, False]


def test_a_constraint_in_a_file_is_the_studys_own_code(tmp_path):
    study = create(tmp_path / "mine", constraints=[{"python": "rules.py:allowed"}])
    (study.path / "rules.py").write_text(RULES)
    study.add(runs(15))
    study.wave()
    copy = Study(shutil.copytree(study.path, tmp_path / "copy"))
    assert nroy("status", copy).code == 0
    assert "nroy trust" in refusal(copy, "sample", "-n", 5, code=1)
    copy.trust()
    assert nroy("sample", copy, "-n", 50).table.eval("a < b").all()
    edit(study, "<", ">", "rules.py")
    assert study.status().stale == ["wave 1: [[constraints]] changed"]
    study.redo()
    assert study.sample(50).eval("a > b").all()


def test_runs_that_break_a_new_constraint_are_kept_to_learn_from(tmp_path):
    study = create(tmp_path / "s")
    append(study, "[[constraints]]\nterms = { a = 1, b = -1 }\nmax = 0")
    runs(15).to_csv(tmp_path / "runs.csv", index=False)
    assert 'breaks the constraint "a - b <= 0"' in nroy("add", study, tmp_path / "runs.csv").err
    assert sum(study.wave().runs.values()) == 15


def test_a_constraint_given_in_python_must_be_given_again(tmp_path):
    def allowed(x):
        return x["a"] < x["b"]

    create(tmp_path, constraints=[allowed])
    with pytest.raises(StateError, match="constraint allowed, which was given in Python"):
        Study.open(tmp_path).design(5)
    with pytest.raises(InputError, match="its code has changed"):
        Study.open(tmp_path, constraints=[lambda x: x["a"] > x["b"]])
    assert Study.open(tmp_path, constraints=[allowed]).design(9).eval("a < b").all()


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("most", [4, 5000, 10**12])
def test_every_integer_has_its_share_of_the_range(most, scale):
    inputs = {"n": {"min": 1, "max": most, "integer": True, "scale": scale}, "a": (0, 1)}
    n = Study.create(None, inputs, quiet=True).sample(4000).n
    on = np.log if scale == "log" else np.asarray
    assert n.dtype.kind == "i" and n.between(1, most).all()
    for k in (1, 3, most // 2):
        share = (on(k + 0.5) - on(0.5)) / (on(most + 0.5) - on(0.5))
        assert (n <= k).mean() == pytest.approx(share, abs=0.03)


def test_a_match_on_integers_finds_exactly_those_that_fit():
    def simulate(x):
        assert type(x["beds"]) is type(x["wards"]) is int
        return {"y": x["beds"] / 1000 + x["wards"] ** 2}

    inputs = {
        "beds": {"min": 10, "max": 5000, "integer": True, "label": "Beds", "unit": "beds"},
        "wards": {"min": 1, "max": 3, "integer": True},
    }
    study = Study.create(
        None, inputs, observations={"y": (5.5, 0.01)}, simulator=simulate, quiet=True
    )
    study.match(30, waves=2)
    every = pd.MultiIndex.from_product([range(10, 5001), range(1, 4)], names=inputs).to_frame(False)
    miss, inside = np.abs(every.beds / 1000 + every.wards**2 - 5.5), study.region.contains(every)
    assert inside[miss <= 0.0299].all() and not inside[miss > 0.06].any()
    assert study.region.volume == pytest.approx(inside.mean(), rel=0.1)
    assert study.tune().loc[0, ["beds", "wards"]].tolist() in ([1500, 2], [4500, 1])
    draws = study.calibrate()
    assert (draws.wards == 1).mean() == pytest.approx(0.5, abs=0.06)
    assert draws.query("wards == 2").beds.std() == pytest.approx(10, rel=0.15)
    with pytest.raises(InputError, match=r"beds is 12\.5, which is not a whole number"):
        study.predict({"beds": 12.5, "wards": 1})


def test_a_label_or_a_unit_leaves_the_waves_standing(tmp_path):
    study = create(tmp_path)
    study.add(runs(12))
    study.wave()
    edit(study, "a = {", 'a = {label = "Albedo", unit = "%", ')
    edit(study, "y = {", 'y = {label = "Yield", unit = "t/ha"')
    settings = study.workspace().settings
    assert (settings.inputs["a"].label, settings.outputs["y"].unit) == ("Albedo", "t/ha")
    assert not study.status().stale
