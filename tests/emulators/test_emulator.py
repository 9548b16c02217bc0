"""nroy.Emulator on the cases that break other emulators."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nroy import Emulator, InputError, load
from tests.support.cube import hypercube, rmse

X, TEST = hypercube(40, 3), hypercube(300, 3, seed=1)
seeded = settings(derandomize=True, deadline=None, max_examples=6, database=None)


def smooth(x):
    return np.sin(4 * x[:, 0]) + x[:, 0] * np.exp(x[:, 1]) + 0.3 * np.cos(5 * x[:, 2])


def predicted(x, y, test=TEST, **fit):
    return np.array(Emulator(n_jobs=1).fit(x, y, **fit).predict(test, return_std=True))


def cover(prediction, truth):
    return np.mean(np.abs(prediction[0] - truth) <= 3 * prediction[1])


@pytest.fixture(scope="module")
def usual():
    return predicted(X, smooth(X))


def assert_alike(prediction, usual):
    """To well within the emulator's own sd, since an optimiser amplifies rounding error."""
    assert rmse((prediction[0] - usual[0]) / usual[1]) < 0.05
    np.testing.assert_allclose(prediction[1], usual[1], rtol=0.1)


def test_a_smooth_function_is_accurate_and_its_intervals_hold(usual):
    assert rmse(usual[0] - smooth(TEST)) < 0.03 * smooth(TEST).std()
    assert cover(usual, smooth(TEST)) >= 0.97


@seeded
@given(st.integers(-9, 12), st.integers(-9, 12), st.sampled_from([0.0, 1e4]))
def test_units_and_offsets_do_not_matter(usual, x_power, y_power, offset):
    units, size = np.array([10.0**x_power, 1, 1e3]), 10.0**y_power
    mean, sd = predicted((X + offset) * units, (smooth(X) + offset) * size, (TEST + offset) * units)
    assert_alike([mean / size - offset, sd / size], usual)


@seeded
@given(st.permutations(range(40)), st.permutations(range(3)))
def test_the_order_of_rows_and_columns_does_not_matter(usual, rows, columns):
    assert_alike(predicted(X[rows][:, columns], smooth(X)[rows], TEST[:, columns]), usual)


@pytest.mark.parametrize("apart", [0.0, 1e-12])
def test_repeated_runs_do_no_harm(usual, apart):
    x = np.vstack([X, X[:10] + apart])
    assert rmse(predicted(x, smooth(x))[0] - smooth(TEST)) < 1.2 * rmse(usual[0] - smooth(TEST))


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e7])
def test_a_failed_or_blown_up_run_is_left_out(usual, value):
    x, y = np.vstack([X, [0.5, 0.5, 0.5]]), np.append(smooth(X), value)
    assert_alike(predicted(x, y), usual)


def test_a_constant_output_is_predicted_as_that_constant():
    np.testing.assert_array_equal(predicted(X, np.zeros(40)), 0.0)


def test_an_exact_polynomial_keeps_a_positive_variance():
    def polynomial(x):
        return 1 + 2 * x[:, 0] - x[:, 1] * x[:, 2] + x[:, 0] ** 2

    mean, sd = predicted(X, polynomial(X), np.vstack([X, TEST]))
    assert (sd > 0).all()
    assert np.abs(mean - polynomial(np.vstack([X, TEST]))).max() < 1e-4


def test_a_pure_interaction_makes_both_inputs_active():
    x = 2 * X - 1
    assert Emulator().fit(x, x[:, 0] * x[:, 1]).active_.tolist() == [[True, True, False]]


def test_an_input_that_no_run_varies_is_not_called_inactive():
    x = X * [1, 1, 0]
    assert Emulator().fit(x, x[:, 0] ** 3).active_.tolist() == [[True, False, True]]


def test_three_runs_of_one_input_give_intervals_that_hold():
    x, test = np.array([[0.1], [0.5], [0.9]]), TEST[:, :1]
    assert cover(predicted(x, np.exp(3 * x[:, 0]), test), np.exp(3 * test[:, 0])) == 1


def test_two_runs_are_refused_with_the_number_needed():
    with pytest.raises(ValueError, match="3"):
        Emulator().fit(X[:2], smooth(X[:2]))


def test_a_point_alone_is_predicted_as_in_a_large_batch():
    emulator = Emulator().fit(X, smooth(X))
    batch = np.array(emulator.predict(np.tile(TEST, (1000, 1)), return_std=True))
    alone = np.ravel(emulator.predict(TEST[7:8], return_std=True))
    np.testing.assert_allclose(batch[:, 7::300], np.repeat(alone[:, None], 1000, 1), rtol=1e-7)


def two_levels(low, high=smooth, count=25):
    top = hypercube(count, 3, seed=2)
    y = np.concatenate([low(X), high(top)])
    both = predicted(np.vstack([X, top]), y, level=np.repeat([0, 1], [40, count]))
    assert cover(both, high(TEST)) >= 0.95
    return rmse(both[0] - high(TEST)) / rmse(predicted(top, high(top))[0] - high(TEST))


def test_a_biased_cheap_level_helps_a_few_expensive_runs():
    assert two_levels(lambda x: 0.8 * smooth(x) + 0.5 + 0.1 * x[:, 1], count=6) < 0.2


def test_a_cheap_level_of_the_opposite_sign_helps_too():
    assert two_levels(lambda x: -smooth(x)) < 0.7


def test_a_cheap_level_of_pure_noise_does_no_harm():
    assert two_levels(lambda x: np.random.default_rng(0).normal(size=len(x))) < 1.3


def test_an_input_that_matters_only_higher_up_is_found():
    assert two_levels(lambda x: smooth(x * [1, 1, 0])) < 0.7


def test_a_nonlinear_link_is_chosen_where_the_levels_are_so_related():
    assert two_levels(smooth, lambda x: np.sin(2 * smooth(x))) < 0.4


def test_a_level_without_runs_is_less_certain_than_the_one_below():
    level = np.repeat([0, 1], [32, 8])
    emulator = Emulator(levels=[0, 1, 2]).fit(X, smooth(X) + 0.1 * level * X[:, 0], level=level)
    sds = [emulator.predict(TEST, return_std=True, level=k)[1] for k in (1, 2)]
    assert (sds[1] > sds[0]).all()


def test_a_level_with_no_runs_and_no_link_asks_for_either():
    emulator = Emulator(levels=["low", "high"]).fit(X, smooth(X), level=["low"] * 40)
    with pytest.raises(InputError, match="Add runs there, or state its link"):
        emulator.predict(TEST)


def test_equal_inputs_with_different_outputs_measure_the_noise():
    x = np.repeat(X[:25], 4, axis=0)
    y = x[:, 0] + np.random.default_rng(0).normal(0, 0.1, 100)
    mean, sd = predicted(x, y)
    assert np.median(sd) == pytest.approx(0.1, rel=0.2)
    assert rmse(mean - TEST[:, 0]) < 0.04


@pytest.mark.parametrize("seed", range(8))
def test_noise_that_grows_across_the_inputs_is_followed(seed):
    x = hypercube(200, 2, seed)
    y = x[:, 1] + np.random.default_rng(seed).normal(0, 0.01 * 30 ** x[:, 0])
    sd = predicted(x, y, np.array([[0.1, 0.5], [0.9, 0.5]]))[1]
    np.testing.assert_allclose(sd, 0.01 * 30 ** np.array([0.1, 0.9]), rtol=0.35)


def test_a_known_sd_discounts_the_noisy_runs():
    sd = np.where(np.arange(40) % 3, 1e-3, 0.5)
    y = X[:, 0] ** 2 + np.random.default_rng(0).normal(0, sd)
    errors = [rmse(predicted(X, y, sd=given)[0] - TEST[:, 0] ** 2) for given in (sd, None)]
    assert errors[0] < 0.1 * errors[1]


@pytest.mark.parametrize(("stochastic", "share"), [(True, 1 / 16), (False, 1)])
def test_only_stochastic_noise_falls_with_a_level_s_size(stochastic, share):
    y = X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 40)
    links = {0: {"size": 1}, 1: {"size": 16, "a_sd": 0, "b_sd": 0, "gamma": 0}}
    output = Emulator([0, 1], links, stochastic=stochastic).fit(X, y, level=[0] * 40).outputs_[0]
    low, high = (output.predict(TEST, level) for level in (0, 1))
    np.testing.assert_allclose(
        high.inactive + high.stochastic, share * (low.inactive + low.stochastic)
    )


def test_collapses_at_the_ends_of_ranges_are_followed_among_many_inputs(monkeypatch):
    def collapsing(x):
        alive = np.expm1(-x[:, 0] / 0.08) * np.expm1((x[:, 1] - 1) / 0.08)
        return (4 + np.sin(2 * x[:, 2:8]).sum(axis=1) - 3) * alive

    x, test = hypercube(70, 12), hypercube(500, 12, seed=1)
    emulator = Emulator().fit(x, collapsing(x))
    monkeypatch.setattr("nroy.emulators.gp.edges._MOST_EDGES", 0)
    fits = emulator, Emulator().fit(x, collapsing(x))
    with_edges, without = (rmse(fit.predict(test) - collapsing(test)) for fit in fits)
    assert with_edges < 0.7 * without
    assert emulator.active_[0, :8].all()


@pytest.mark.parametrize("seed", range(5))
def test_a_fast_oscillation_is_not_taken_for_noise(seed):
    def ishigami(x):
        a, b, c = np.pi * (2 * x.T - 1)
        return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2

    x = hypercube(120, 3, seed)
    assert rmse(predicted(x, ishigami(x))[0] - ishigami(TEST)) < 0.4 * ishigami(TEST).std()


def test_categories_need_no_order():
    def effect(x):
        return np.array([0.0, 2.0, -1.0, 1.5, -2.0])[x[:, 2].astype(int)] + np.sin(3 * x[:, 0])

    x, test = (np.column_stack([u[:, :2], np.floor(5 * u[:, 2])]) for u in (X, TEST))
    assert rmse(Emulator(categorical=[2]).fit(x, effect(x)).predict(test) - effect(test)) < 0.01


def test_a_crowd_does_not_take_over_a_fit_to_many_runs(monkeypatch):
    monkeypatch.setattr("nroy.emulators.gp.fitting.MOST_RUNS", 40)
    x = np.vstack([X * 0.1, hypercube(200, 3, seed=4)])
    prediction = predicted(x, smooth(x))
    assert rmse(prediction[0] - smooth(TEST)) < 0.03 * smooth(TEST).std()
    assert cover(prediction, smooth(TEST)) >= 0.97


def test_it_works_in_pipelines_and_cross_validation():
    pipeline = clone(make_pipeline(StandardScaler(), Emulator(covariance="matern52")))
    assert cross_val_score(pipeline, X, np.column_stack([smooth(X), X[:, 0]]), cv=3).min() > 0.95


def test_threads_do_not_change_the_result():
    y = np.column_stack([smooth(X), smooth(X) ** 2, X[:, 0]])
    one, three = (Emulator(n_jobs=jobs).fit(X, y).predict(TEST) for jobs in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_value_that_the_transform_cannot_take_is_named():
    with pytest.raises(InputError, match=r"y\[3\] holds 0.*log"):
        Emulator(output_transform="log").fit(X, np.where(np.arange(40) == 3, 0.0, 1.0 + X[:, 0]))


def test_one_sd_for_each_run_serves_every_output():
    x, sd = np.random.default_rng(0).random((8, 2)), np.linspace(0.05, 0.1, 8)
    each, shared = (Emulator(n_jobs=1).fit(x, x, sd=s) for s in (np.column_stack([sd, sd]), sd))
    assert np.array_equal(each.predict(x), shared.predict(x))


def test_a_wrong_shape_of_sd_or_key_of_a_link_is_refused_by_name():
    x = np.random.default_rng(0).random((8, 2))
    with pytest.raises(InputError, match="sd has the shape"):
        Emulator().fit(x, x, sd=np.ones(3))
    with pytest.raises(InputError, match='Did you mean "a_sd"'):
        Emulator(links={0: {"asd": 0.1}}).fit(x, x)


@pytest.mark.parametrize(
    "link", [{"gamma": -1}, {"a_sd": np.nan}, {"b_sd": "0.1"}, {"length": 0}, {"size": -1}]
)
def test_a_link_s_impossible_value_is_refused_by_name(link):
    with pytest.raises(InputError, match=f"A link has {next(iter(link))} = "):
        Emulator(links={1: link}).fit(X, smooth(X), level=np.arange(40) // 30)


def test_a_mask_of_categorical_columns_is_not_taken_for_the_indices_0_and_1():
    with pytest.raises(InputError, match="Give their indices"):
        Emulator(categorical=[False, False, True]).fit(X, smooth(X))


def test_levels_and_categorical_columns_that_are_listed_in_arrays_can_be_saved(tmp_path):
    x, sizes = np.column_stack([X, np.arange(40) % 2]), np.repeat([32, 64], [30, 10])
    fitted = Emulator(np.unique(sizes), categorical=np.array([3])).fit(x, smooth(x), level=sizes)
    loaded = load(fitted.save(tmp_path / "model.npz"))
    assert loaded.levels == [32, 64]
    np.testing.assert_array_equal(loaded.predict(x)[:, 0], fitted.predict(x))
