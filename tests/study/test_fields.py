"""Fields as outputs."""

import numpy as np
import pytest
from typer.testing import CliRunner

import nroy
from nroy.cli.app import app
from nroy.errors import InputError
from nroy.problem.discrepancy import Discrepancy
from nroy.problem.field_errors import Errors, Grid, ObservedField, Term
from nroy.problem.projection import project
from nroy.tables.netcdf import import_xarray
from tests.support.reports import assert_nothing_is_cut_off, words

try:
    xr = import_xarray()
except InputError:
    pytest.skip("needs the extra `fields`", allow_module_level=True)

INPUTS, TRUTH = {"a": (0, 1), "b": (0, 1)}, {"a": 0.6, "b": 0.3}
COORDS = {"y": np.linspace(0, 1, 18), "x": np.linspace(0, 2, 24)}
Y, X = np.meshgrid(*COORDS.values(), indexing="ij")
SMOOTH = {"name": "model", "kind": "smooth", "outputs": "h", "sd": 0.02, "length": 0.3}


def field(a, b):
    return np.where(X + Y < 0.2, np.nan, a * np.sin(2 * X) + np.cos(3 * b * Y))


def runs_of(points, function=field):
    fields = np.array([function(*point) for point in points])
    inputs = {name: ("member", column) for name, column in zip(INPUTS, points.T, strict=True)}
    return xr.Dataset({"h": (("member", "y", "x"), fields), **inputs}, COORDS)


def observation(values, sd=0.05):
    noisy = values + np.random.default_rng(0).normal(0, sd, values.shape)
    return xr.Dataset({"h": (("y", "x"), noisy), "h_sd": sd}, COORDS)


def create(path=None, seen=None, **stated):
    fields = {"h": {} if seen is None else {"observed": seen}}
    return nroy.Study.create(path, inputs=INPUTS, fields=fields, quiet=True, jobs=1, **stated)


@pytest.fixture(scope="module")
def matched(tmp_path_factory):
    folder, runs = (
        tmp_path_factory.mktemp("field"),
        runs_of(np.random.default_rng(0).random((20, 2))),
    )
    runs.h[3, 5:8, 5:8] = np.nan
    runs.transpose("x", "member", "y").isel(y=slice(None, None, -1)).to_netcdf(folder / "runs.nc")
    seen = observation(field(**TRUTH) + 0.02 * np.sin(5 * X))
    study = create(folder / "study", seen, discrepancy=[SMOOTH])
    study.add(folder / "runs.nc")
    study.wave()
    return study


def test_a_wave_and_a_posterior_find_the_inputs_of_a_map(matched):
    assert matched.region.contains(TRUTH)[0]
    assert 1e-4 < matched.region.volume < 0.02
    draws = matched.calibrate(500)
    assert (np.abs(draws.mean() - [*TRUTH.values()]) < 3 * draws.std()).all()
    assert draws.std().between(0.002, 0.02).all()


def test_an_exported_model_has_the_fields_likelihood(matched, tmp_path):
    model = nroy.load(matched.export(tmp_path / "model.npz"))
    near, far = model.log_likelihood([[0.6, 0.3], [0.7, 0.3]])
    assert near > far + 10


def test_fields_are_predicted_to_a_file(matched, tmp_path):
    (tmp_path / "points.csv").write_text("a,b\n0.2,0.7\n0.5,0.5\n")
    given = ["predict", matched.path, tmp_path / "points.csv", "-o", tmp_path / "out.nc"]
    assert CliRunner().invoke(app, list(map(str, given))).exit_code == 0
    found = xr.load_dataset(tmp_path / "out.nc")
    assert found.h_mean.dims == ("point", "y", "x")
    errors = np.abs(found.h_mean - [field(0.2, 0.7), field(0.5, 0.5)])
    assert np.array_equal(errors[0].isnull(), X + Y < 0.2)
    assert errors.mean() < 0.003
    assert (errors > 3 * found.h_sd).mean() < 0.02
    assert found.h_sd.mean() < 0.01
    with pytest.raises(InputError, match="predict_fields"):
        matched.predict(TRUTH)


def test_a_forecast_learns_the_discrepancy_from_the_cells(matched):
    found = matched.forecast_fields()
    errors = found.h_mean - field(**TRUTH) - 0.02 * np.sin(5 * X)
    assert np.sqrt((errors**2).mean()) < 0.011  # the discrepancy's own is 0.014
    assert 0.5 < np.sqrt(((errors / found.h_sd) ** 2).mean()) < 1.3
    assert matched.forecast_fields(prior=True).h_sd.mean() > 0.2


def test_the_maps_show_the_observation_and_the_misfit(matched):
    figure = matched.plot("maps")
    assert {"h: observed", "h: observed less mean, in sd"} <= words(figure)
    assert_nothing_is_cut_off(figure)
    assert "The region&#39;s fields" in matched.report().read_text()


def test_new_runs_leave_a_wave_standing_and_a_new_observation_does_not(matched, tmp_path):
    study = nroy.Study.open(matched.save(tmp_path / "copy"), quiet=True, jobs=1)
    before = study.check(TRUTH, each=True)
    for _ in range(2):
        study.add(runs_of(np.array([[0.61, 0.3], [0.58, 0.31]])))
    assert len(study.runs()) == 22
    assert study.check(TRUTH, each=True).equals(before)
    observation(field(0.2, 0.8)).to_netcdf(study.path / "observed_field.nc")
    assert "field h changed" in study.status().stale[0]
    study.redo()
    assert study.region.contains([[0.2, 0.8], [0.6, 0.3]]).tolist() == [True, False]


def test_a_simulator_of_fields_is_matched_at_two_levels_and_saved(tmp_path):
    def simulate(inputs, level):
        return {"h": field(**inputs) * (0.9 if level == "low" else 1), "total": inputs["a"]}

    levels, seen = {"low": 0.1, "high": 1}, observation(field(**TRUTH))
    study = create(None, seen, levels=levels, simulator=simulate, outputs=["total"])
    study.match(10, waves=2)
    again = nroy.Study.open(study.save(tmp_path / "saved"), quiet=True)
    assert again.region.contains(TRUTH)[0]
    assert again.region.volume < 0.1
    assert np.abs(again.predict_fields(TRUTH).h_mean - field(**TRUTH)).mean() < 0.02
    assert "total_mean" in again.predict(TRUTH)


def test_an_observation_that_the_runs_components_cannot_draw_leaves_the_truth_in():
    def with_a_plume(a, b):
        """Only inputs near the truth have it, and no run is there."""
        near = np.exp(-((a - 0.6) ** 2 + (b - 0.3) ** 2) / 0.03**2)
        return field(a, b) + 2 * near * np.exp(-((X - 0.8) ** 2 + (Y - 0.6) ** 2) / 0.1**2)

    points = np.random.default_rng(0).random((30, 2))
    points = points[np.hypot(*(points - [0.6, 0.3]).T) > 0.12]
    runs, seen = runs_of(points, with_a_plume), observation(with_a_plume(**TRUTH), sd=0.01)
    patterns = np.nan_to_num(runs.h.to_numpy().reshape(len(points), -1)).T
    patterns = np.linalg.svd(patterns, full_matrices=False)[0][:, :4]
    z = np.nan_to_num(seen.h.to_numpy().ravel())
    assert np.abs(z - patterns @ (patterns.T @ z)).max() > 100 * 0.01
    study = create(None, seen)
    study.add(runs)
    study.wave()
    assert study.region.contains(TRUTH)[0]
    assert 0 < study.region.volume < 0.05


def test_the_sums_have_the_errors_and_the_information_of_the_dense_calculation():
    rng, grid = np.random.default_rng(0), Grid(("y", "x"), tuple(COORDS.values()))
    patterns = np.array([np.sin(2 * X), Y**2, X * Y]).reshape(3, -1)
    sd = np.where(rng.random(grid.size) < 0.3, np.nan, rng.uniform(0.03, 0.1, grid.size))
    statements = [Discrepancy(**SMOOTH), Discrepancy(name="all", kind="vertical", sd=0.05)]
    runs, seen = rng.normal(size=(10, 3)) @ patterns, ObservedField(grid, 0 * sd, sd)
    found = project("h", grid, runs, seen, statements, "")
    cells, places = found.cells, np.column_stack([Y.ravel(), X.ravel()])[found.cells]
    squares = ((places[:, None] - places) ** 2).sum(axis=2)
    dense = np.diag(sd[cells] ** 2) + 0.02**2 * np.exp(-squares / 0.3**2) + 0.05**2
    stated = found.error + sum(root @ root.T for _, root in found.parts.values())
    np.testing.assert_allclose(found.weights @ dense @ found.weights.T, stated, atol=1e-5)
    np.testing.assert_allclose(stated, np.eye(3), atol=1e-5)
    passed, own = found.weights @ patterns[:, cells].T, patterns[:, cells]
    np.testing.assert_allclose(passed.T @ passed, own @ np.linalg.solve(dense, own.T), rtol=1e-3)
    terms = [Term.of(one, "h", grid, cells, sd[cells]) for one in statements]
    draws = sum(term.draws(4000, rng) for term in terms) @ found.weights.T
    expected = found.weights @ Errors(0 * sd[cells], terms).times(found.weights).T
    np.testing.assert_allclose(np.cov(draws.T), expected, atol=0.06)


def test_a_fields_shift_has_the_posterior_of_the_linear_model_despite_a_blow_up():
    t = np.linspace(0, 1, 300)
    seen = xr.Dataset({"h": ("t", 0.6 * t + 0.3 * t**2 + 0.05), "h_sd": 0.02}, {"t": t})
    study = create(None, seen, discrepancy=[{"kind": "vertical", "sd": 0.1}])
    a, b = np.random.default_rng(0).random((2, 14))
    fields = np.outer(a, t) + np.outer(b, t**2)
    fields[5, 100:] = 1e25 * t[100:]
    study.add(xr.Dataset({"h": (("run", "t"), fields), "a": ("run", a), "b": ("run", b)}))
    draws = study.calibrate(discrepancy=True)
    design = np.column_stack([t, t**2, np.ones(300)])
    sd = np.linalg.inv(design.T @ design / 0.02**2 + np.diag([0, 0, 100])).diagonal() ** 0.5
    np.testing.assert_allclose((draws.mean() - [0.6, 0.3, 0.05]) / sd, 0, atol=0.2)
    np.testing.assert_allclose(draws.std(), sd, rtol=0.1)


def test_runs_on_another_grid_and_bad_files_are_refused_and_store_nothing(tmp_path):
    study, runs = create(tmp_path / "s", observation(field(**TRUTH))), runs_of(np.eye(2))
    with pytest.raises(InputError, match="interp_like"):
        study.add(runs.assign_coords(x=runs.x + 1))
    with pytest.raises(InputError, match='no column "b"'):
        study.add(runs.drop_vars("b"))
    (tmp_path / "text.nc").write_text("a,b\n")
    with pytest.raises(InputError, match="not a NetCDF file"):
        study.add(tmp_path / "text.nc")
    assert not (study.path / "fields").exists()
    with pytest.raises(InputError, match="h_sd"):
        create(None, observation(field(**TRUTH)).drop_vars("h_sd"))
    with pytest.raises(InputError, match="cannot have the kind"):
        create(discrepancy=[{"kind": "horizontal", "outputs": "h", "sd": 1}])
