"""The epidemic example."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from nroy.examples import epidemic
from nroy.study.results import recall


def test_the_simulator_agrees_with_an_adaptive_solver():
    def rates(_, state):
        infections = 2.5 / 5 * state[0] * state[1] / 1e5
        return [-infections, infections - state[1] / 5]

    path = solve_ivp(rates, (0, 70), [1e5 - 100, 100], rtol=1e-10, atol=1e-8, dense_output=True).sol
    found = {name: values[0] for name, values in epidemic.sir(np.array([2.5, 5, 100, 0.2])).items()}
    assert found["cases_4"] == pytest.approx(0.2 * (path(21)[0] - path(28)[0]), rel=1e-3)
    assert found["infected_6"] == pytest.approx(path(42)[1], rel=1e-3)
    assert found["immune_10"] == pytest.approx(1e5 - path(70).sum(), rel=1e-3)
    assert found["peak"] == pytest.approx(path(np.linspace(0, 70, 7000))[1].max(), rel=1e-3)


def test_the_chosen_measurements_shrink_the_region_and_keep_the_truth(tmp_path):
    study = epidemic.create(tmp_path, jobs=1, quiet=True)
    epidemic.play(study)
    volumes = [wave["volume"] for wave in study.status()["waves"]]
    assert volumes[-1] < 0.12 * volumes[2]
    assert study.region.contains(pd.DataFrame([epidemic.TRUTH])).all()
    assert not recall(study.workspace(), "experiments").stale
