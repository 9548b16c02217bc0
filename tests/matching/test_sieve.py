"""Long sweeps drop most points by polynomials. The verdicts must be those of the emulators."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nroy import InputError
from nroy.matching.sieve import WORTH_MAKING
from nroy.numerics.polynomials import enveloping, evaluate, fitted
from tests.matching.test_sweep import two_level_study
from tests.support import plain
from tests.support.cube import create, hypercube, matched, region_of, runs_of

POINTS = np.random.default_rng(0).random((WORTH_MAKING, 3))
POINTS[::7] = (3 * POINTS[::7] - 1).clip(0, 1)  # on the faces and at the corners


def assert_sieved_exactly(study, most_left=0.6):
    region = region_of(study)
    expected = replace(region, sieve=None).contains(POINTS)
    assert expected.sum() > 20
    np.testing.assert_array_equal(study.region.contains(POINTS), expected)
    assert region.sieve_for(len(POINTS)).near(POINTS).mean() < most_left
    return expected


def test_a_polynomial_is_recovered_and_its_envelope_covers_the_sizes():
    def cubic(x):
        return 1 + x[:, 0] * x[:, 1] ** 2 - 3 * x[:, 2]

    x, rows = POINTS[:500], np.arange(500, 800)
    sizes = np.abs(np.sin(9 * x[:, 0])) + x[:, 1]
    polynomial = enveloping(fitted(x, cubic(x), 25), x, sizes)
    np.testing.assert_allclose(
        evaluate(polynomial, POINTS, rows)[0], cubic(POINTS[rows]), atol=1e-5
    )
    assert (sizes / evaluate(polynomial, x, np.arange(500))[1]).max() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("rules", [["maximum"], ["second", "multivariate"]])
def test_a_sieve_gives_the_plain_verdicts(tmp_path, rules):
    study = two_level_study(tmp_path)
    study.wave(rules=rules)
    inside, some = assert_sieved_exactly(study)[:20_000], POINTS[:20_000]
    excess = np.max([plain.excess(cut, some) for cut in region_of(study).cuts], axis=0)
    np.testing.assert_array_equal(inside, excess <= 0)


@pytest.mark.parametrize(
    ("transform", "seen"),
    [
        ("log", {"value": 3.0, "sd": 0.1}),
        ("log", {"value": 0.5, "sd": 0.2}),  # within 3 sd of 0
        ("sqrt", {"max": 0.7, "sd": 0.01}),
        ("none", {"min": 5.0, "sd": 0.01}),
    ],
)
def test_scales_and_open_intervals_are_sieved(tmp_path, transform, seen):
    observations = pd.DataFrame([{"output": "y0", **seen}])
    study = create(tmp_path, 3, outputs={"y0": {"transform": transform}}, observations=observations)
    study.add(
        runs_of(
            lambda x: np.exp(2 * x[:, 0] + np.sin(3 * x[:, 1]) * x[:, 2] - 0.7), hypercube(40, 3)
        )
    )
    study.wave()
    assert_sieved_exactly(study)


def test_a_needle_at_one_run_is_not_sieved_away(tmp_path):
    x = hypercube(60, 3)

    def needle(at):
        return at[:, 0] + 3 * np.exp(-((at - x[7]) ** 2).sum(axis=1) / 1e-6)

    study = create(tmp_path, 3, [needle(x)[7]], outputs={"y0": {"transform": "none"}})
    study.add(runs_of(needle, x))
    study.wave()
    points = np.vstack([POINTS, x[7] + 1e-4 * (POINTS[:100] - 0.5)])
    expected = replace(region_of(study), sieve=None).contains(points)
    assert expected[-100:].any()
    np.testing.assert_array_equal(study.region.contains(points), expected)


def test_a_sieve_serves_only_its_own_cut_and_cutoffs(tmp_path):
    region = region_of(matched(tmp_path, lambda x: x[:, 0] + x[:, 1], 3, 20, [1.0]))
    assert region.sieve_for(100) is None
    assert region.sieve_for(WORTH_MAKING)
    assert region.relaxed(0.5).sieve_for(WORTH_MAKING) is None
    widened = replace(region, cuts=(region.cuts[0].widened({"y0": 9.0}),))
    assert widened.sieve_for(WORTH_MAKING) is None


def test_an_array_is_read_as_its_table_is(tmp_path):
    inputs = {"a": (-2, 6), "b": {"min": 0.1, "max": 1000, "scale": "log"}}
    study = create(tmp_path, 2, [3.0], 0.2, inputs=inputs)
    wide = 1.2 * POINTS[:, :2] - 0.1
    points = pd.DataFrame({"a": 8 * wide[:, 0] - 2, "b": 10 ** (4 * wide[:, 1] - 1)})
    runs = points[(np.abs(wide - 0.5) < 0.5).all(axis=1)][:25]
    study.add(runs.assign(y0=runs.a + np.log(runs.b)))
    study.wave()
    expected = study.region.contains(points.assign(note=1))
    assert 0.02 < expected.mean() < 0.2
    for given in (points.to_numpy(), np.asfortranarray(points), points[["b", "a"]]):
        np.testing.assert_array_equal(study.region.contains(given), expected)
    for value, words in ((np.nan, "row 70000: b is empty"), (-1, 'row 70000: b is -1.*"log"')):
        points.loc[70_000, "b"] = value
        with pytest.raises(InputError, match=words):
            study.region.contains(points.to_numpy())


def test_a_function_that_fails_in_part_of_the_box_only_costs_the_sieve(tmp_path, monkeypatch):
    region = region_of(matched(tmp_path, lambda x: x[:, 0] + x[:, 1], 3, 20, [1.0]))

    def refuse(*_):
        raise InputError("it returned values that are not finite")

    monkeypatch.setattr(type(region.cuts[0]), "predict", refuse)
    assert region.sieve_for(WORTH_MAKING) is None
