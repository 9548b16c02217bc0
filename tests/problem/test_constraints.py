"""Domains with constraints, against exact volumes and exact uniform samples."""

from itertools import pairwise
from math import factorial, log

import numpy as np
import pytest
from scipy.stats import chisquare, ks_2samp

from nroy import InputError, Study
from tests.support.spaces import CASES

RNG = np.random.default_rng


def space(inputs, *constraints, **more):
    inputs = dict.fromkeys(inputs, (0, 1)) if isinstance(inputs, str) else inputs
    study = Study.create(None, inputs, constraints=constraints, quiet=True, **more)
    return study.workspace().space


def drawn(space, count=6000):
    return space.frame(space.domain.sample(count, RNG(1)))


@pytest.mark.parametrize(("name", "volume"), [*zip(CASES, [1 / 2, 1 / 24, 1e-4], strict=True)])
def test_a_domain_has_its_exact_volume_and_uniform_samples(name, volume):
    case = CASES[name]
    own = space(case.names, *case.constraints)
    assert own.domain.volume == pytest.approx(volume, rel=0.05)
    points = drawn(own)
    assert case.meets(points).all()
    assert not points.duplicated().any()
    assert ks_2samp(points, case.exact(50_000)).statistic.max() < 0.028
    design = own.frame(own.domain.design(40, RNG(0)))
    assert case.meets(design).all()
    # Forty independent draws would be about 0.2 away.
    assert ks_2samp(design, case.exact(5000)).statistic.max() < 0.12


@pytest.mark.slow
def test_nine_inputs_in_order_are_found_though_a_sweep_would_miss_them():
    names = "abcdefghi"
    own = space(names, *({"terms": {a: 1, b: -1}, "max": 0} for a, b in pairwise(names)))
    assert own.domain.volume == pytest.approx(1 / factorial(9), rel=0.1)
    assert ks_2samp(drawn(own), np.sort(RNG(0).random((50_000, 9)))).statistic.max() < 0.03


def test_a_mixture_of_many_shares_with_limits_is_exact():
    inputs = {f"s{k}": (0.01, 1) for k in range(30)}
    own = space(inputs, {"terms": dict.fromkeys(inputs, 1), "equals": 1})
    assert own.domain.volume == pytest.approx((0.7 / 0.99) ** 29 / factorial(29), rel=1e-3, abs=0)
    exact = 0.01 + 0.7 * RNG(0).dirichlet(np.ones(30), 20_000)
    assert ks_2samp(drawn(own), exact).statistic.max() < 0.033


def test_separate_pieces_are_sampled_by_volume():
    def squares(x):
        large = (np.abs(x["a"] - 0.2) < 0.015) & (np.abs(x["b"] - 0.2) < 0.015)
        return large | (np.abs(x["a"] - 0.9) < 0.005) & (np.abs(x["b"] - 0.7) < 0.005)

    own = space("ab", squares)
    assert own.domain.volume == pytest.approx(1e-3, rel=0.05)
    assert (drawn(own).a > 0.5).mean() == pytest.approx(0.1, abs=0.015)


def test_terms_are_in_the_users_units_on_any_scale():
    own = space(
        {"k": {"min": 1, "max": 100, "scale": "log"}, "m": (0, 200)},
        {"terms": {"k": 2, "m": -1}, "max": 0},
    )
    assert own.domain.volume == pytest.approx(1 - 99 / log(100) / 100, rel=0.01)


def test_a_log_scale_stays_log_uniform_in_a_mixture():
    inputs = {"iron": (0, 1), "tin": {"min": 1e-6, "max": 0.1, "scale": "log"}}
    points = drawn(space(inputs, {"terms": {"iron": 1, "tin": 1}, "equals": 1}))
    np.testing.assert_allclose(points.iron + points.tin, 1, atol=1e-14)
    assert np.log10(points.tin).mean() == pytest.approx(-3.5, abs=0.06)


def test_integers_meet_an_equality_exactly_and_evenly():
    inputs = {name: {"min": 0, "max": 10, "integer": True} for name in "abc"}
    points = drawn(space(inputs, {"terms": {"a": 2, "b": 3, "c": 1}, "equals": 10}))
    assert (2 * points.a + 3 * points.b + points.c == 10).all()
    counts = points.value_counts()
    assert len(counts) == 14
    assert chisquare(counts).pvalue > 1e-3


def test_a_function_is_asked_only_about_points_that_meet_the_rest():
    def wide(x):
        return np.sqrt(x["b"] - x["a"]) > 0.5  # which warns, and so fails, where b < a

    own = space("ab", wide, {"terms": {"a": 1, "b": -1}, "max": 0})
    assert own.domain.volume == pytest.approx(0.75**2 / 2, rel=0.01)


def test_controls_vary_within_a_constraint_and_the_region_has_them_as_observed():
    inputs = {"a": (0, 1), "dose": {"min": 0, "max": 1, "role": "control", "observed_at": 0.25}}
    own = space(inputs, {"terms": {"a": 1, "dose": 1}, "max": 1})
    assert own.free.domain.volume == pytest.approx(0.75, rel=0.01)
    unit = own.with_any_controls(own.free.domain.sample(500, RNG(0)), RNG(1))
    assert unit.sum(axis=1).max() <= 1
    assert np.mean(unit[:, 1] != 0.25) > 0.9


def nothing(x):
    return x["a"] > 2


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([{"terms": {"a": 1, "b": 1}, "min": 3}], r'no room to meet "a \+ b >= 3"\.'),
        ([{"terms": {"a": 1, "b": 1}, "max": 0}], r'no room to meet "a \+ b <= 0"\.'),
        ([{"terms": {"a": 1, "b": 1}, "equals": 2.5, "name": "shares"}], 'meet "shares"'),
        (
            [
                {"terms": {"a": 1, "b": -1}, "max": -0.1},
                {"terms": {"c": 1}, "max": 0.5},
                {"terms": {"b": 1, "a": -1}, "max": 0},
            ],
            '"a - b <= -0.1", "b - a <= 0" together',
        ),
        ([nothing], 'is allowed by "nothing"'),
        ([lambda x: x["b"] - x["a"]], "true or false"),
        ([lambda x: x["z"] > 0], "KeyError"),
        ([{"terms": {"A": 1}, "max": 1}], 'Did you mean "a"'),
        ([{"terms": {"a": 1}}], "min, max or both"),
        ([{"terms": {"a": 1}, "min": 1, "max": 0}], "a min that is not below"),
        ([{"terms": {"a": 1}, "max": 1, "python": "r.py:f"}], "either terms or python"),
        ([{"terms": {k: 1}, "equals": 0.5} for k in "abc"], "decide every input"),
    ],
)
def test_constraints_that_cannot_serve_are_refused_by_name(constraints, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Study.create(tmp_path / "s", dict.fromkeys("abc", (0, 1)), constraints=constraints)
    assert not (tmp_path / "s").exists()
