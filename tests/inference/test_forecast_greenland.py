"""The real ensemble. Fitting all of it takes minutes, so that is left to its benchmark."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import greenland
from nroy.inference.marginals import marginal
from nroy.problem.input_spec import Input

pytestmark = pytest.mark.skipif(not greenland.SOURCE.exists(), reason="needs the Greenland data")


@pytest.fixture(scope="module")
def runs():
    return pd.read_csv(greenland.SOURCE / "runs.csv")


def test_the_published_priors_are_those_that_the_ensemble_was_drawn_from(runs):
    for name, stated in greenland.INPUTS.items():
        if "choices" not in stated:
            spec = Input(**stated)
            places = marginal(name, spec).cdf(spec.to_unit(runs.query("rcp == 45")[name]))
            assert stats.kstest(places, "uniform").statistic < 0.01, name


def test_a_sixth_of_one_scenario_forecasts_the_ensembles_own_spread(runs, tmp_path):
    scenario = runs.query("rcp == 85").dropna()
    study = greenland.build(tmp_path, scenario.head(80), [2100])
    found = study.forecast({"rcp": 85}, "slc_2100", prior=True)[greenland.POINTS]
    assert np.ravel(found) == pytest.approx(greenland.quantiles(scenario.slc_2100), abs=2)
