import numpy as np
import pandas as pd
import pytest

from nroy.errors import InputError, StateError
from nroy.inference.realisations import Realisations
from nroy.study.results import recall
from tests.support.inference import study_of

ANGLE, UNIT = {"min": -np.pi, "max": np.pi}, {"min": 0, "max": 1}
FIRST, SECOND, JOINT = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
VARIANCE = FIRST + SECOND + JOINT
EXACT = {
    "main": np.array([FIRST, SECOND, 0]) / VARIANCE,
    "total": np.array([FIRST + JOINT, SECOND, JOINT]) / VARIANCE,
}


def ishigami(path, count):
    def simulate(runs):
        return {"y": np.sin(runs.a) * (1 + 0.1 * runs.c**4) + 7 * np.sin(runs.b) ** 2}

    return study_of(path, dict.fromkeys("abc", ANGLE), simulate, count)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    study = ishigami(tmp_path_factory.mktemp("ishigami"), 200)
    study.sensitivity()
    return recall(study.workspace(), "sensitivity").tables


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    return ishigami(tmp_path_factory.mktemp("sparse"), 35)


def test_ishigamis_indices_are_within_three_hundredths_from_200_runs(tables):
    for index, exact in EXACT.items():
        assert tables["indices"][index].to_numpy() == pytest.approx(exact, abs=0.03)
    (pair,) = tables["interactions"].itertuples()
    assert (pair.input, pair.other) == ("a", "c")
    assert pair.share == pytest.approx(JOINT / VARIANCE, abs=0.03)


def test_main_effects_are_the_conditional_means_less_the_mean(tables):
    curve = tables["effects"].query("input == 'b'")
    errors = curve.effect - (7 * np.sin(curve.value) ** 2 - 3.5)
    assert np.sqrt(np.mean(errors**2)) < 0.03 * np.sqrt(VARIANCE)


def test_few_runs_give_wide_intervals_that_hold_the_truth(tables, sparse):
    few, many = sparse.sensitivity(), tables["indices"]
    for index, exact in EXACT.items():
        low, high = few[f"{index}_lo"], few[f"{index}_hi"]
        assert ((low.round(2) <= exact) & (exact <= high)).all()  # no realisation has exactly 0
        assert (high - low).mean() > 5 * (many[f"{index}_hi"] - many[f"{index}_lo"]).mean()


def test_realisations_have_the_emulators_covariance_at_their_anchors(sparse):
    with sparse.workspace() as workspace:
        emulator, rng = workspace.history.whole_box(["y"], 0), np.random.default_rng(1)
        anchors = rng.random((20, 3))
        drawn = Realisations.of(emulator, "y", 0, anchors, 20_000, rng)(anchors)
    exact = emulator.covariance("y", anchors, np.zeros(20, int))
    assert np.cov(drawn.T) == pytest.approx(exact, abs=0.05 * exact.max())


def test_indices_follow_the_priors_and_the_controls(tmp_path):
    inputs = {
        "narrow": {"min": -1, "max": 1, "prior": "normal(mean=0, sd=0.2)"},
        "kind": {"choices": ["p", "q"], "prior": {"weights": [9, 1]}},
        "idle": UNIT,
        "dose": {"choices": [1, 2], "role": "control", "observed_at": 1},
    }

    def simulate(runs):
        return {"y": runs.dose * runs.narrow + (runs.kind == "q"), "flat": 0 * runs.idle}

    study = study_of(tmp_path, inputs, simulate, 50)
    for dose in (1, 2):
        indices = study.sensitivity(set={"dose": dose}).set_index("output")
        parts = np.array([0.04 * dose**2, 0.09, 0])
        assert indices.total["y"].to_numpy() == pytest.approx(parts / parts.sum(), abs=0.01)
    assert indices.verdict["y"].tolist() == ["active", "active", "inactive"]
    assert not indices.total["flat"].any()
    varied = study.sensitivity(outputs="y", vary_controls=True).set_index("input")
    assert varied.total["dose"] == pytest.approx(0.01 / 0.19, abs=0.01)


def test_a_single_input_has_all_the_variance(tmp_path):
    study = study_of(tmp_path, {"a": UNIT}, lambda runs: {"y": np.exp(runs.a)}, 8)
    assert study.sensitivity().loc[0, ["main", "total"]].tolist() == pytest.approx([1, 1], abs=0.01)


def test_an_input_that_no_run_has_varied_is_not_called_inactive(tmp_path):
    study = study_of(tmp_path, {"a": UNIT}, lambda runs: {"y": runs.a}, 8)
    file = study.path / "study.toml"
    added = "[inputs]\nnew = { min = 0, max = 1, default = 0.5 }"
    file.write_text(file.read_text().replace("[inputs]", added))
    row = study.sensitivity().set_index("input").loc["new"]
    assert row.verdict == "unexplored"
    assert pd.isna(row.total)


def test_inside_the_region_a_ridge_is_reported_as_a_joint_constraint(tmp_path):
    observations = {"output": ["y"], "value": [1.0], "sd": [0.01]}
    inputs = dict.fromkeys("abc", UNIT)
    study = study_of(tmp_path, inputs, lambda runs: {"y": runs.a + runs.b}, 20, observations)
    with pytest.raises(StateError, match="Nothing is constrained yet"):
        study.sensitivity("constraints")
    study.wave()
    table = study.sensitivity("constraints").set_index("input")
    assert table.removed.tolist() == pytest.approx([0, 0, 0], abs=0.1)
    assert table.removed_jointly.tolist() == pytest.approx([1, 1, 0], abs=0.06)
    assert table.partner.fillna("").tolist() == ["b", "a", ""]
    assert table.correlation["a"] < -0.99


def test_an_unknown_table_is_refused(sparse):
    with pytest.raises(InputError, match='Did you mean "effects"'):
        sparse.sensitivity("effect")
