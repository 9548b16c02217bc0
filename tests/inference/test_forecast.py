"""A linear simulator with normal priors, held against its closed form."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

import nroy
from nroy.cli import main
from nroy.errors import InputError, StateError
from nroy.study.results import recall
from tests.support.inference import Linear, assert_moments, edit, left_by, study_of

PARTS = ["parametric", "input", "emulator", "structural"]


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    """After a wave, and with its posterior stored."""
    study = Linear.study(tmp_path_factory.mktemp("linear") / "study")
    study.wave()
    study.calibrate(10)
    return study


@pytest.fixture
def copy(linear, tmp_path):
    return nroy.Study.open(shutil.copytree(linear.path, tmp_path / "copy"), jobs=2, quiet=True)


@pytest.fixture(scope="module")
def summary(linear):
    return linear.forecast(set={"dose": [1, 2.5]})


def test_the_posterior_and_evidence_match_the_closed_form_on_any_threads(linear, copy):
    draws, (mean, covariance, evidence) = copy.calibrate(), Linear.joint()
    assert_moments(draws.mean(), draws.std(), mean[:3], covariance[:3, :3])
    assert draws.attrs["log_evidence"] == pytest.approx(evidence, abs=0.1)
    assert 0 < draws.attrs["outside_region"] < 0.03
    assert draws.head(10).equals(recall(linear.workspace(), "posterior").tables["draws"])


@pytest.mark.parametrize("dose", [1, 2.5])
def test_the_forecast_matches_the_closed_form_before_and_after(summary, dose):
    rows = summary[summary.dose == dose]
    for prefix, observed in (("", True), ("prior_", False)):
        mean, covariance, _ = Linear.joint(dose, observed)
        assert_moments(rows[f"{prefix}mean"], rows[f"{prefix}sd"], mean[3:], covariance[3:, 3:])
        sd = np.sqrt(covariance.diagonal()[3:])
        for column, score in (("q05", -1.645), ("q50", 0), ("q95", 1.645)):
            assert ((rows[prefix + column] - mean[3:]) / sd).tolist() == pytest.approx(
                [score] * 4, abs=0.15
            )


@pytest.mark.parametrize("table", ["posterior", "prior"])
def test_the_variance_splits_as_the_closed_form_does(linear, summary, table):
    rows = recall(linear.workspace(), "forecast").tables[table].query("dose == 1")
    covariance = Linear.joint(observed=table == "posterior")[1]
    total, unknown, structural = (left_by(covariance, k)[3:] for k in ([], [0, 1], [0, 1, 2]))
    exact = np.column_stack([total - unknown, unknown - structural, 0 * total, structural])
    assert rows[PARTS].sum(axis=1).tolist() == pytest.approx((rows.sd**2).tolist())
    assert rows[PARTS].to_numpy() / total[:, None] == pytest.approx(
        exact / total[:, None], abs=0.06
    )


def test_joint_draws_have_the_exact_covariance_and_share_discrepancy_across_controls(linear):
    draws = linear.forecast(set={"dose": [1, 2]}, draws=4000)
    first, second = (draws[draws.dose == d][[*Linear.inputs, *Linear.outputs]] for d in (1, 2))
    covariance = Linear.joint()[1]
    sd = np.sqrt(covariance.diagonal())
    assert np.abs((first.cov() - covariance) / np.outer(sd, sd)).max(axis=None) < 0.12
    assert np.abs(second.to_numpy()[:, 3:] - first.to_numpy()[:, 3:] - Linear.dose).max() < 0.05


def test_the_perfect_simulator_has_no_structural_variance_and_is_not_stored(copy):
    stored = (copy.path / "results/posterior.json").read_bytes()
    copy.undo()
    rows, (mean, covariance, _) = copy.forecast(perfect=True), Linear.joint(perfect=True)
    assert_moments(rows["mean"], rows.sd, mean[3:], covariance[3:, 3:])
    assert not rows.structural.any()
    assert (copy.path / "results/posterior.json").read_bytes() == stored


def test_an_input_that_is_set_is_taken_as_known(linear):
    rows, (mean, covariance, _) = linear.forecast(set={"forcing": 0.9}), Linear.joint()
    slope = covariance[2] / covariance[2, 2]
    mean, covariance = mean + slope * (0.9 - mean[2]), covariance - np.outer(slope, covariance[2])
    assert_moments(rows["mean"], rows.sd, mean[3:], covariance[3:, 3:])
    assert not rows["input"].any()


def test_a_changed_prior_makes_the_posterior_stale_but_not_the_wave(copy):
    edit(copy, "sd = 0.7", "sd = 0.6")
    assert copy.status()["stale"] == []
    with pytest.raises(StateError, match=r"the prior of b changed\. Run `study.calibrate\(\)`"):
        copy.forecast()


def test_forecast_calibrates_by_itself_and_names_outputs_with_no_discrepancy(tmp_path, capsys):
    study_of(
        tmp_path,
        {"a": {"choices": [0, 1, 2, 3], "ordered": True}},
        lambda runs: {"seen": 1.0 * runs.a, "later": 10.0 * runs.a},
        12,
        {"output": ["seen"], "value": [2.0], "sd": [0.05]},
        discrepancy=[{"kind": "independent", "sd": 0.05, "outputs": ["seen"]}],
    )
    with pytest.raises(SystemExit) as ending:
        main(["forecast", str(tmp_path), "-j", "1"])
    printed = capsys.readouterr()
    assert ending.value.code == 0
    assert pd.read_csv(io.StringIO(printed.out)).q50.tolist() == pytest.approx([2, 20], abs=0.05)
    assert "No discrepancy is stated for later," in printed.err
    assert (tmp_path / "results/posterior.json").exists()


def test_a_control_outside_its_range_is_refused(linear):
    with pytest.raises(InputError, match="dose is 4, outside its range of 0 to 3"):
        linear.forecast(set={"dose": 4})


def test_tuning_is_generalised_least_squares_with_the_forcing_at_its_mean(linear):
    table = linear.tune(set={"dose": 2}).set_index("analysis")
    design, weights = Linear.incidence @ Linear.slopes, np.linalg.inv(Linear.error)
    target = Linear.values - design[:, 2] * Linear.mean[2] - Linear.incidence @ Linear.dose
    design = design[:, :2]
    x = [*np.linalg.solve(design.T @ weights @ design, design.T @ weights @ target), Linear.mean[2]]
    columns = [*Linear.inputs, *Linear.outputs]
    exact = [*x, *(Linear.slopes @ x + 2 * Linear.dose)]
    assert table.loc["tuned", columns].tolist() == pytest.approx(exact, abs=0.005)
    assert table.loc["q50", columns].tolist() == pytest.approx(Linear.joint(2)[0], abs=0.1)
