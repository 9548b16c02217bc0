"""The cutting variance, against the distributions that it stands for."""

import numpy as np
import pytest
from scipy import optimize, stats

from nroy.emulators.gp import checks
from nroy.emulators.gp.fitting import Training, fit_output
from nroy.emulators.gp.judgements import Judgements, Link
from nroy.emulators.prediction import Prediction
from nroy.matching.variance import CuttingVariance
from tests.support.cube import create, hypercube, region_of, runs_of

TAIL = stats.norm.sf(3)


def cutting(variance, predicted):
    zero = np.zeros(1)
    return variance(Prediction(zero, zero + predicted, zero, zero), np.zeros((1, 1)))[0]


@pytest.mark.parametrize("degrees", [4, 6, 10, 30])
@pytest.mark.parametrize("sd", [0.03, 0.2, 0.5, 1, 3, 30])
def test_three_sd_hold_a_students_error_plus_a_normal_one(degrees, sd):
    error = stats.t(degrees, scale=sd * np.sqrt(1 - 2 / degrees))
    variance = CuttingVariance(factor=error.isf(TAIL) / 3 / sd).beside(1.0)
    nodes, weights = np.polynomial.hermite_e.hermegauss(200)
    exact = optimize.brentq(lambda x: error.sf(x - nodes) @ weights / weights.sum() - TAIL, 0, 999)
    assert 0.99 < 3 * np.sqrt(1 + cutting(variance, sd**2)) / exact < 1.07


def test_it_rises_with_the_emulators_variance_and_stays_between_that_and_the_wide_one():
    wide = CuttingVariance(margin=2.5, factor=1.4)
    predicted = np.geomspace(1e-6, 1e6, 200)
    found = np.array([cutting(wide.beside(1.0), one) for one in predicted])
    assert (np.diff(found) > 0).all()
    assert (found >= predicted).all()
    assert (found <= predicted * (2.5 * 1.4) ** 2).all()


@pytest.mark.parametrize(
    ("seen", "rest"),
    [({"value": 1.0, "sd": 0.1}, 0.01), ({"min": 0.9, "max": 1.1}, 0.0)],
)
def test_only_an_observations_error_thins_the_tails(tmp_path, seen, rest):
    outputs = {"y0": {"transform": "none"}}
    study = create(tmp_path, 2, observations={"y0": seen}, outputs=outputs)
    study.add(runs_of(lambda x: np.sin(3 * x).sum(axis=1), hypercube(15, 2)))
    study.wave()
    assert region_of(study).cuts[0].variances[0]["y0"].rest == pytest.approx(rest)


def fitted(x, y, level=None):
    level = np.zeros(len(x), int) if level is None else level
    links = [Link()] * (level.max() + 1)
    return fit_output(Training(x, y, level, np.arange(x.shape[1]), links, Judgements("none")))


def test_idle_inputs_count_in_the_margin_only_while_runs_are_scarce():
    for count, least, most in ((30, 3.5, 4), (200, 1.1, 1.45)):
        x, noise = hypercube(count, 15), np.random.default_rng(0).normal(0, 0.1, count)
        assert least <= checks.margin(fitted(x, x[:, 0] + x[:, 1] ** 2 + noise)) <= most


def test_a_link_does_without_the_margin_only_once_ample_runs_have_tested_it():
    def margins(count):
        x, level = (
            np.vstack([hypercube(40, 3), hypercube(count, 3, 1)]),
            np.r_[[0] * 40, [1] * count],
        )
        fit = fitted(x, np.sin(x).sum(axis=1) + 0.2 * level * np.sin(5 * x.prod(axis=1)), level)
        return checks.margin_at(fit, 0), checks.margin_at(fit, 1)

    base, link = margins(10)
    assert link == base > 1.5
    base, link = margins(25)
    assert 1 <= link < 1.1 < 1.5 < base


@pytest.mark.parametrize("value", [0.1, 0.5, 0.9])
def test_an_error_counts_on_the_logit_scale_where_that_makes_least_of_it(tmp_path, value):
    study = create(tmp_path, 2, [value], 0.09, outputs={"y0": {"transform": "logit"}})
    study.add(runs_of(lambda x: 0.05 + 0.9 * x.prod(axis=1) ** 0.5, hypercube(15, 2)))
    study.wave()
    y = np.linspace(value - 0.09, value + 0.09, 101)
    least = (0.09 / (y * (1 - y))).min() ** 2
    assert region_of(study).cuts[0].variances[0]["y0"].rest == pytest.approx(least)


def test_a_level_above_a_detached_one_has_that_ones_margin():
    x = np.vstack([hypercube(150, 3), hypercube(15, 3, 1), hypercube(4, 3, 2)])
    level = np.repeat([0, 1, 2], [150, 15, 4])
    y = np.where(level, np.sin(5 * x[:, 1]) + 0.01 * level, 5 * np.sin(9 * x[:, 0] * x[:, 2]))
    fit = fitted(x, y, level)
    assert [stage.detached for stage in fit.stages.values()] == [False, True, False]
    assert checks.margin_at(fit, 2) == checks.margin_at(fit, 1) > 2 * checks.margin_at(fit, 0)
