"""Curves as outputs: long tables, arrays from simulators, and observations at their own x."""

import numpy as np
import pandas as pd
import pytest

import nroy
from nroy.errors import InputError
from nroy.problem.interpolation import interpolate

INPUTS = {"a": (0, 1), "b": (0, 1)}
GRID, SEEN = np.linspace(0, 2, 9), np.array([0.13, 0.7, 1.21, 1.9])
TRUTH = {"a": 0.6, "b": 0.3}


def curve(a, b, x):
    return a * np.exp(-x) + np.sin(b + x)


def observed(name="f", sd=0.01):
    return pd.DataFrame({"output": name, "x": SEEN, "value": curve(**TRUTH, x=SEEN), "sd": sd})


def create(path=None, **stated):
    return nroy.Study.create(path, inputs=INPUTS, quiet=True, jobs=1, **stated)


def long_runs(count=20, seed=0):
    rng, runs = np.random.default_rng(seed), []
    for a, b in rng.random((count, 2)):
        x = np.linspace(-0.1, 2.1, 12) + rng.uniform(-0.08, 0.08, 12)
        runs.append(pd.DataFrame({"a": a, "b": b, "x": x, "f": curve(a, b, x)}))
    return pd.concat(runs)


@pytest.fixture(scope="module")
def ragged(tmp_path_factory):
    shifts = [{"name": "offset", "kind": "vertical", "outputs": "f", "sd": 0.01}]
    curves = {"f": {"x_label": "time"}}
    path = tmp_path_factory.mktemp("ragged") / "study"
    study = create(path, curves=curves, observations=observed(), discrepancy=shifts)
    study.add(long_runs().sample(frac=1, random_state=0))
    study.wave()
    return study


def test_runs_and_observations_may_each_have_their_own_x(ragged):
    assert len(ragged.runs()) == 20
    assert ragged.region.contains(TRUTH)[0]
    assert 0.001 < ragged.region.volume < 0.05


def test_a_curve_is_predicted_at_any_x_and_nowhere_far_beyond_its_runs(ragged):
    new = long_runs(10, seed=1).reset_index(drop=True)
    found = ragged.predict(new.drop(columns="f"))
    assert list(found.columns) == ["a", "b", "x", "f_mean", "f_sd"]
    errors = (found.f_mean - new.f).abs()
    assert errors.mean() < 0.002
    assert (errors < 3 * found.f_sd).mean() > 0.97
    assert found.f_sd.median() < 0.004
    assert np.isnan(ragged.predict(TRUTH | {"x": 5.0}).f_mean[0])


def test_a_curve_is_forecast_at_any_x(ragged):
    found = ragged.forecast(x=[0.4, 1.55])
    assert found.x.tolist() == [0.4, 1.55]
    np.testing.assert_allclose(found["mean"], curve(**TRUTH, x=found.x), atol=0.005)
    assert found.sd.between(0.003, 0.012).all()


def test_long_runs_are_recognised_validated_and_drawn(ragged):
    ragged.add(long_runs())
    assert len(ragged.runs()) == 20
    scores = ragged.validate(long_runs(8, seed=2))
    assert scores.runs.max() == 8
    assert scores.rmse.median() < 0.003
    axes = ragged.plot("curves").axes[0]
    assert axes.get_xlabel() == "time"
    np.testing.assert_allclose(axes.lines[-1].get_xdata(), SEEN)


def test_runs_that_reach_further_leave_the_waves_fresh(ragged, tmp_path):
    study, x = nroy.Study.open(ragged.save(tmp_path / "copy"), quiet=True), np.linspace(0, 4, 30)
    study.add(pd.DataFrame({"a": 0.5, "b": 0.5, "x": x, "f": curve(0.5, 0.5, x)}))
    assert not study.status().stale
    assert study.region.contains(TRUTH)[0]


def test_an_exported_model_has_the_curves_points_and_likelihood(ragged, tmp_path):
    model = nroy.load(ragged.export(tmp_path / "model.npz"))
    at = model.predict([[0.6, 0.3]])[0, model.outputs.index("f@0.7")]
    assert at == pytest.approx(curve(**TRUTH, x=0.7), abs=0.002)
    near, far = model.log_likelihood([[0.6, 0.3], [0.7, 0.3]])
    assert near > far + 10


def on_the_grid(inputs):
    return {"f": curve(**inputs, x=GRID)}


def bare(inputs):
    return curve(**inputs, x=GRID).tolist()


def with_its_own_x(inputs):
    return {"f": {"x": GRID[::-1], "value": curve(**inputs, x=GRID[::-1]), "sd": 0.0}}


def in_a_batch(inputs):
    return {"f": curve(inputs["a"][:, None], inputs["b"][:, None], GRID)}


@pytest.mark.parametrize(
    "simulator",
    [
        on_the_grid,
        bare,
        with_its_own_x,
        {"python": in_a_batch, "vectorised": True},
        {"python": with_its_own_x, "timeout": 60},
    ],
)
def test_a_simulator_may_return_arrays(simulator):
    study = create(curves={"f": {"x": GRID}}, simulator=simulator)
    study.design(2)
    study.run()
    runs = study.runs()
    expected = curve(runs.a.to_numpy()[:, None], runs.b.to_numpy()[:, None], GRID)
    np.testing.assert_allclose(runs[[f"f@{x:g}" for x in GRID]], expected)


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (np.ones(4), "4 values for f, which has 9 x"),
        ({"x": [0, 0], "value": [1, 2]}, "the same x twice"),
        ({"x": [0, 1], "y": [1, 2]}, "not x, value and sd"),
        (1.5, "no array of numbers"),
        (np.ma.masked_all(9), "no finite output"),
    ],
)
def test_a_misshapen_curve_fails_its_run_and_says_why(returned, cause):
    study = create(curves={"f": {"x": GRID}}, simulator=lambda inputs: {"f": returned})
    study.design(1)
    study.run()
    assert cause in study.runs(details=True).error[0]


def test_outputs_on_a_curve_are_matched_between_their_x_and_keep_their_discrepancy():
    outputs = {f"f_{k}": {"curve": "f", "x": x} for k, x in enumerate(GRID)}
    discrepancy = [{"kind": "independent", "outputs": "f_*", "sd": 0.05}]
    seen = observed(sd=0.001).assign(value=lambda table: table.value + np.tile([0.1, -0.1], 2))
    study = create(
        outputs=outputs, observations=seen, discrepancy=discrepancy, simulator=on_the_grid
    )
    study.design(12)
    study.run()
    assert len(study.wave().observations) == 4
    assert study.region.contains(TRUTH)[0]
    assert study.region.volume < 0.5
    assert {"f_3_mean", "f_mean"} <= set(study.predict(TRUTH | {"x": 1.0}))


def test_a_peak_between_the_runs_x_does_not_rule_out_the_truth():
    def peak(a, b, x):
        return a + (1 + b) * np.exp(-(((x - 1.12) / 0.22) ** 2))

    seen = {"f": {"x": [0.0, 1.12], "value": peak(**TRUTH, x=np.array([0, 1.12])), "sd": 0.002}}
    study = create(
        curves={"f": {"x": GRID}}, observations=seen, simulator=lambda u: peak(**u, x=GRID)
    )
    study.design(15)
    study.run()
    study.wave()
    assert study.region.contains(TRUTH)[0]
    assert study.region.volume < 0.05


def test_interpolation_is_exact_for_cubics_and_bounds_its_error_elsewhere():
    x = np.linspace(-1, 3, 14) + np.random.default_rng(0).uniform(-0.12, 0.12, 14)
    at = np.linspace(-0.5, 2.5, 200)
    found = interpolate(x, np.array([x**3 - x - 2, np.sin(2 * x)]), at)
    np.testing.assert_allclose(found.value[0], at**3 - at - 2, atol=1e-9)
    errors = np.abs(found.value[1] - np.sin(2 * at))
    assert (errors <= 3 * found.error[1] + 1e-12).all()
    assert found.error[1].mean() < 10 * errors.mean()


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"outputs": {"I*": {}}}, "declare a curve"),
        ({"observations": observed()}, r"Declare it as \[curves.f\]"),
        (
            {"observations": pd.DataFrame({"output": "f", "x": [None, 1, 2], "value": 1, "sd": 1})},
            "row 2: f is observed at several x",
        ),
        ({"curves": {"f": {}}, "observations": {"f": (1, 0.1)}}, "no x"),
        ({"curves": {"f": {"x": [0, 1]}}, "observations": observed()}, "row 2.*x = 1.21"),
        ({"curves": {"f": {"x": [0, 0]}}}, "twice"),
        ({"curves": {"a": {}}}, "twice"),
        ({"curves": {"f": {"active": ["c"]}}}, "curves.f"),
    ],
)
def test_a_misstated_curve_is_refused(stated, cause):
    with pytest.raises(InputError, match=cause):
        create(**stated)


def test_replicates_in_a_long_table_need_an_id_and_may_carry_other_outputs():
    study, run = create(curves={"f": {}}, outputs=["total"]), long_runs(1)
    twice = pd.concat([run.assign(seed=1), run.assign(seed=2, f=run.f + 1)], ignore_index=True)
    twice["total"] = [np.nan] * 11 + [3.0] + [4.0] * 12
    with pytest.raises(InputError, match="twice at these inputs"):
        study.add(twice.drop(columns="seed"))
    study.add(twice)
    assert study.runs().total.tolist() == [3.0, 4.0]


def test_a_column_that_varies_along_x_is_named_as_left_out(capsys):
    nroy.Study.create(None, INPUTS, curves={"f": {}}).add(long_runs(1).assign(error=np.arange(12)))
    assert "left out error" in capsys.readouterr().err


def test_a_long_table_of_ids_settles_pending_runs():
    study = create(curves={"f": {}})
    parts = ({"run": run, "x": GRID, "f": GRID + k} for k, run in enumerate(study.design(3).run))
    study.add(pd.concat(map(pd.DataFrame, parts)))
    assert study.runs().set_index("state")["f@2"].to_dict() == {"done": 4.0}


def test_observations_through_an_incidence_matrix_are_drawn():
    outputs = {f"f{k}": {"curve": "f", "x": x} for k, x in enumerate(GRID)}
    weights = pd.DataFrame({"f1": [0.25, 1], "f2": [0.75, -1]}, index=["between", "drop"])
    seen = pd.DataFrame({"output": ["between", "drop"], "value": [1.1, 0.07], "sd": 0.01})
    study = create(
        outputs=outputs, observations={"file": seen, "incidence": weights}, simulator=on_the_grid
    )
    study.design(4)
    study.run()
    along, summed = study.plot("runs").axes
    np.testing.assert_allclose(along.lines[-1].get_xydata(), [[0.4375, 1.1]])
    assert summed.get_ylabel() == "drop"
    assert summed.lines[-1].get_ydata()[0] == pytest.approx(0.07)


def test_the_shifts_have_the_posterior_of_the_linear_model():
    x, sd = np.linspace(0, 2, 9), 0.02
    values = 0.5 * x**2 + 0.5 - 0.1 * x + 0.04  # the curve at a = 0.5, moved right and up
    shifts = [
        {"name": "right", "kind": "horizontal", "sd": 0.2},
        {"name": "up", "kind": "vertical", "sd": 0.03, "mean": 0.01},
    ]
    study = nroy.Study.create(
        None,
        inputs={"a": (-1, 2)},
        curves={"f": {"x": x}},
        observations={"f": {"x": x, "value": values, "sd": sd}},
        discrepancy=shifts,
        simulator=lambda inputs: 0.5 * x**2 + inputs["a"],
        quiet=True,
        jobs=1,
    )
    study.design(8)
    study.run()
    draws = study.calibrate(3000, discrepancy=True)
    design = np.column_stack([np.ones(9), 0.1 - x, np.ones(9)])
    covariance = np.linalg.inv(design.T @ design / sd**2 + np.diag([0, 0.2**-2, 0.03**-2]))
    mean = covariance @ (design.T @ (values - 0.5 * x**2) / sd**2 + [0, 0, 0.01 / 0.03**2])
    assert list(draws.columns) == ["a", "right", "up"]
    np.testing.assert_allclose((draws.mean() - mean) / covariance.diagonal() ** 0.5, 0, atol=0.12)
    np.testing.assert_allclose(draws.std(), covariance.diagonal() ** 0.5, rtol=0.08)
    assert draws.a.corr(draws.up) < -0.8
