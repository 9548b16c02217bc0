"""Grids, factorials and one input at a time, on which leaving out a run tests little."""

from itertools import product

import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.special import eval_legendre

from nroy import Emulator
from nroy.emulators.gp.planes import Planes
from nroy.emulators.gp.records import from_record, to_record
from nroy.emulators.gp.unidentified import _WIDTH
from nroy.records import pack, unpack
from tests.support.cube import create, hypercube, region_of, rmse, runs_of


def grid(steps, width):
    return np.array(list(product(np.linspace(0, 1, steps), repeat=width)))


def axes(width):
    moves = [step * row for row in np.eye(width) for step in (-0.5, -0.25, 0.25, 0.5)]
    return 0.5 + np.array([np.zeros(width), *moves])


def logs(x):
    return np.log(0.1 + x).sum(axis=1)


def waves(x):
    return np.sin(1 + 2.5 * x).prod(axis=1)


def ratio(x):
    return x[:, 0] / (0.2 + x[:, 1]) + x[:, 2] ** 3


def twisted(x):
    """Its curvature in the first input averages to nothing over the second."""
    return np.log(0.1 + x[:, 0]) * (x[:, 1] - 0.5) + 0.2 * x[:, 2]


def hidden_product(x):
    return x[:, 0] + 4 * x[:, 1] * x[:, 2] + 2 * x[:, 3]


def fitted(function, x):
    return Emulator(n_jobs=1).fit(x, function(x))


def assert_honest(function, x, widest):
    """The intervals cover, and a typical sd is at most `widest` times the output's spread."""
    test = hypercube(1000, x.shape[1], seed=1)
    mean, sd = fitted(function, x).predict(test, return_std=True)
    assert np.mean(np.abs(mean - function(test)) <= 3 * sd) >= 0.97
    assert np.median(sd) <= widest * function(test).std()


def after_a_wave(path, function, x, value, sd, **options):
    study = create(path, x.shape[1], [value], sd, **options)
    study.add(runs_of(function, x))
    return study, study.wave()


def matches(function, width, value, sd):
    points = np.random.default_rng(0).random((50_000, width))
    return points[np.abs(function(points) - value) <= 3 * sd]


@pytest.mark.parametrize("function", [logs, waves, ratio, twisted])
@pytest.mark.parametrize(("steps", "widest"), [(3, 1.0), (4, 0.8), (5, 0.4)])
def test_intervals_hold_between_the_planes_of_a_grid(function, steps, widest):
    assert_honest(function, grid(steps, 3), widest)


@pytest.mark.parametrize("function", [logs, waves, ratio, twisted])
@pytest.mark.parametrize("design", [grid(3, 3), axes(3)], ids=["grid", "axes"])
def test_intervals_still_hold_after_a_few_scattered_runs(function, design):
    assert_honest(function, np.vstack([design, hypercube(4, 3)]), 1.0)


def test_intervals_hold_inside_a_screening_design():
    def curved(x):
        return np.exp(2 * x[:, 0]) + 3 * x[:, 1] * x[:, 2] + 2 * x[:, 3] ** 2

    assert_honest(curved, (hadamard(16)[:, 1:11] + 1) / 2, 3.0)


def test_many_scattered_runs_take_the_added_variance_away():
    assert_honest(waves, np.vstack([grid(3, 3), hypercube(40, 3)]), 0.03)


@pytest.mark.parametrize(("steps", "most_left"), [(3, 0.9), (4, 0.6), (5, 0.5)])
def test_a_wave_on_a_grid_keeps_the_matches(tmp_path, steps, most_left):
    study, wave = after_a_wave(tmp_path, logs, grid(steps, 3), -2.5, 0.02)
    assert region_of(study).contains(matches(logs, 3, -2.5, 0.02)).mean() >= 0.97
    assert study.region.volume < most_left
    assert wave.verdict == "continue"


@pytest.mark.parametrize("steps", [3, 4, 5])
def test_validate_does_not_flatter_a_grid(tmp_path, steps):
    study = create(tmp_path, 3)
    study.add(runs_of(logs, grid(steps, 3)))
    crossed = study.validate().iloc[0]
    fresh = study.validate(runs_of(logs, hypercube(300, 3))).iloc[0]
    assert fresh.rmse < crossed.rmse < 8 * fresh.rmse
    assert crossed.runs == steps**3
    assert "cannot test" in crossed.note
    assert not isinstance(fresh.note, str)


def test_a_nearly_quadratic_function_on_three_steps_is_no_worse_than_a_quadratic():
    def bowl(x):
        return ((x - 0.3) ** 2).sum(axis=1) + x[:, 0] * x[:, 1] + 0.02 * np.sin(3 * x[:, 2])

    def terms(x):
        lifted = np.column_stack([np.ones(len(x)), x])
        return (lifted[:, None] * lifted[:, :, None]).reshape(len(x), -1)

    x, test = grid(3, 4), hypercube(1000, 4)
    plain = terms(test) @ np.linalg.lstsq(terms(x), bowl(x))[0]
    assert rmse(fitted(bowl, x).predict(test) - bowl(test)) < 1.01 * rmse(plain - bowl(test))
    assert_honest(bowl, x, 0.5)


def test_one_input_at_a_time_is_sure_only_along_the_axes():
    points = np.array([[0.5, 0.9, 0.9, 0.5], [0.5, 0.9, 0.5, 0.5]])
    mean, sd = fitted(hidden_product, axes(4)).predict(points, return_std=True)
    assert abs(mean[0] - 4.74) / 3 < sd[0] < 1.5
    assert sd[1] < 0.1
    assert_honest(hidden_product, axes(4), 1.0)


def test_one_input_at_a_time_does_not_converge(tmp_path):
    study, wave = after_a_wave(tmp_path, hidden_product, axes(4), 3.4, 0.05)
    assert wave.verdict == "continue"
    assert region_of(study).contains(matches(hidden_product, 4, 3.4, 0.05)).mean() >= 0.97
    assert study.region.volume < 0.97


@pytest.mark.parametrize("decimals", [2, 12])
@pytest.mark.parametrize(("count", "width"), [(8, 2), (30, 6), (150, 3)])
def test_scattered_runs_have_no_planes_even_when_rounded(count, width, decimals):
    assert not Planes.of(hypercube(count, width).round(decimals), range(width))


def test_declared_choices_are_not_taken_for_a_grid(tmp_path):
    x = hypercube(30, 2)
    x[:, 1] = np.floor(3 * x[:, 1])
    study = create(tmp_path, 2, inputs={"x0": (0, 1), "x1": {"choices": [0, 1, 2]}})
    study.add(runs_of(logs, x))
    assert not isinstance(study.validate().note[0], str)
    assert Emulator(categorical=[1]).fit(x, logs(x)).outputs_[0].unidentified is None
    assert fitted(logs, x).outputs_[0].unidentified is not None


def test_each_run_is_scored_once_and_an_inner_one_without_its_plane():
    x = np.vstack([grid(4, 2), hypercube(3, 2)])
    folds = list(Planes.of(x, range(2)).folds(x, 5))
    assert (sum(scored.astype(int) for _, scored in folds) == 1).all()
    for out, scored in folds:
        assert out[scored].all()
        inner = x[scored & ((x > 0) & (x < 1)).any(axis=1)]
        assert all((x[~out] != run).all(axis=0).any() for run in inner)


def test_the_remainder_equals_a_dense_adjustment_with_vague_main_effects():
    x, test = np.vstack([grid(3, 2), hypercube(2, 2)]), hypercube(20, 2, seed=1)
    output = fitted(logs, x).outputs_[0]
    prior, unit = output.unidentified, 2 * np.vstack([x, test]) - 1

    def basis(terms):
        column, degree = np.divmod(terms, _WIDTH)
        return (eval_legendre(degree, unit[:, column]) * np.sqrt(2 * degree + 1)).prod(axis=2)

    both = np.hstack([1e2 * basis(prior.fixed), basis(prior.terms) * prior.sds])
    joint = both @ both.T
    dense = joint[11:, 11:] - joint[11:, :11] @ np.linalg.solve(joint[:11, :11], joint[:11, 11:])
    remainder = prior.given(output.scaling.features(x))
    loadings = remainder.loadings(output.scaling.features(test))
    np.testing.assert_allclose(loadings @ loadings.T, dense, atol=1e-3 * dense.max())
    assert remainder.variance(output.scaling.features(x)).max() < 1e-9


@pytest.fixture(scope="module")
def two_levels():
    x, level = np.vstack([grid(3, 3), grid(3, 3)[::4]]), np.repeat([0, 1], [27, 7])
    return Emulator(n_jobs=1).fit(x, (1 + 0.1 * level) * logs(x), level=level).outputs_[0]


def test_the_level_above_a_grid_inherits_what_it_hides(two_levels):
    test = hypercube(500, 3)
    top = two_levels.predict(test, 1)
    errors = two_levels.transform.forward(1.1 * logs(test)) - top.mean
    assert 0.2 < rmse(errors / np.sqrt(top.variance)) < 1.2


@pytest.mark.parametrize("level", [0, 1])
def test_designs_see_the_same_variance_and_storage_keeps_it(two_levels, level):
    test = hypercube(10, 3)
    covariance = two_levels.covariance(test, np.full(10, level))
    stored = from_record(unpack(*pack(to_record(two_levels))))
    np.testing.assert_allclose(
        covariance.diagonal(), stored.predict(test, level).adjusted_variance, rtol=1e-5
    )
