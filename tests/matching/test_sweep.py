"""The compiled sweep, with its early exits and bounds, against the plain NumPy path."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from nroy.matching.search import sweep
from nroy.matching.sweep import passes
from tests.support import plain
from tests.support.cube import create, hypercube, region_of, runs_of

POINTS = np.random.default_rng(0).random((20_000, 3))


def high(x):
    return np.sin(2 * x @ np.array([[1, 2, 0, -1], [0, 1, 2, 1], [1, -1, 1, 2]])) + x[:, :1]


def two_level_study(path, **options):
    values = high(np.full((1, 3), 0.4))[0]
    options = {"outputs": {f"y{k}": {"transform": "none"} for k in range(3)}} | options
    study = create(path, 3, values, 0.08, levels=["low", "high"], **options)
    study.add(runs_of(lambda x: 0.9 * high(x) + 0.1 * x[:, 1:2], hypercube(30, 3), level="low"))
    study.add(runs_of(high, hypercube(6, 3, seed=1), level="high"))
    return study


def assert_same_verdicts(wave):
    excess = plain.excess(wave, POINTS)
    assert 0.002 < np.mean(excess <= 0) < 0.5
    np.testing.assert_allclose(wave.assess(POINTS).excess, excess, atol=1e-4)
    for slack in (0.0, 1.0):
        np.testing.assert_array_equal(passes(wave, POINTS, slack), excess <= slack)


@pytest.mark.parametrize(
    "rules", [["maximum"], ["second"], ["multivariate"], ["maximum", "third", "multivariate"]]
)
def test_every_rule_gives_the_plain_verdicts(tmp_path, rules):
    study = two_level_study(tmp_path, discrepancy=[{"kind": "vertical", "sd": 0.05}])
    study.wave(rules=rules)
    assert_same_verdicts(region_of(study).cuts[0])


def test_intervals_and_sums_of_outputs_give_the_plain_verdicts(tmp_path):
    seen = {"output": ["y0", "gap"], "min": [1.2, np.nan], "value": [np.nan, 0.1], "sd": 0.05}
    study = two_level_study(tmp_path, observations=pd.DataFrame(seen))
    (study.path / "incidence.csv").write_text("observation,y1,y2\ngap,1,-1\n")
    settings = study.path / "study.toml"
    settings.write_text(
        settings.read_text().replace("file =", 'incidence = "incidence.csv"\nfile =', 1)
    )
    study.wave()
    assert_same_verdicts(region_of(study).cuts[0])


def test_a_transformed_output_is_swept_as_it_is_assessed(tmp_path):
    study = create(tmp_path, 3, [3.0], 0.1, outputs={"y0": {"transform": "log"}})
    study.add(runs_of(lambda x: np.exp(high(x)[:, 1]), hypercube(20, 3)))
    study.wave()
    np.testing.assert_array_equal(study.region.contains(POINTS), ~study.check(POINTS).ruled_out)


def test_memory_does_not_grow_with_the_number_of_points(tmp_path):
    study = create(tmp_path, 3, [9.0])
    study.add(runs_of(lambda x: x[:, 0], hypercube(10, 3)))
    study.wave()
    region, peaks = region_of(study), []
    for count in (2**18, 2**22):
        tracemalloc.start()
        assert sweep(region, count, 1, np.random.default_rng(0), map)[1] == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
