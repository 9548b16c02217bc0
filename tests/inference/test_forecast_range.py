"""A forecast has its output's skew, and keeps to its range."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.stochastic import design
from nroy import Study


def study_of(outputs, simulate, replicates=1, **options):
    rng, inputs = np.random.default_rng(0), {"a": (0, 1)}
    study = Study.create(None, inputs=inputs, outputs=outputs, quiet=True, jobs=1, **options)
    runs = design(inputs, 30, rng, replicates)
    study.add(runs.assign(y=simulate(runs.a, rng)))
    return study


def test_noise_that_is_normal_in_logs_is_forecast_as_log_normal():
    study = study_of({"y": {"transform": "log"}}, lambda a, rng: rng.lognormal(a, 1), 100)
    found, exact = study.forecast(set={"a": 0.5}).iloc[0], stats.lognorm(1, scale=np.exp(0.5))
    np.testing.assert_allclose(
        found[["q05", "q50", "q95"]].astype(float), exact.ppf([0.05, 0.5, 0.95]), 0.1
    )
    assert found["mean"] == pytest.approx(exact.mean(), rel=0.1)
    assert stats.kstest(study.forecast(set={"a": 0.5}, draws=2000).y, exact.cdf)[0] < 0.05


@pytest.mark.parametrize(
    "simulate",
    [lambda a, rng: np.round(40 * a), lambda a, rng: np.exp(8 * a) / 10],
    ids=["counts", "growth"],
)
def test_cases_are_never_negative_whatever_the_discrepancy(simulate):
    study = study_of(["y"], simulate, discrepancy=[{"name": "d", "kind": "independent", "sd": 5}])
    draws, summary = study.forecast(set={"a": 0.05}, draws=2000).y, study.forecast(set={"a": 0.05})
    assert draws.min() == 0 == summary.q05.iloc[0] and draws.max() > 10
    assert summary["mean"].iloc[0] == pytest.approx(draws.mean(), abs=0.3)


def test_an_output_that_is_merely_positive_so_far_is_bounded_only_as_stated():
    options = {"discrepancy": [{"name": "d", "kind": "independent", "sd": 1}]}
    free, held = (
        study_of({"y": stated}, lambda a, rng: 0.5 + a, **options).forecast(draws=1000).y
        for stated in ({}, {"min": 0.2, "max": 2})
    )
    assert free.min() < -1
    pd.testing.assert_series_equal(held, free.clip(0.2, 2))
