from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.stats import binom, chi2, norm

from nroy.matching.rules import Rules, maximum_cutoff, resolve_rules
from nroy.matching.sweep import passes
from nroy.numerics.whitening import Factors
from nroy.problem.settings import Matching
from tests.support.reality import add_runs, observed, stated

RULES = ["maximum", "second", "third", "multivariate"]

# A straight line, height + tilt * x, seen through correlated errors.
X = np.linspace(-1, 1, 12)
NAMES = [f"f{i}" for i in range(len(X))]
ERRORS = 0.01**2 * 0.6 ** np.abs(np.subtract.outer(range(12), range(12)))
V = ERRORS + 0.1**2 + 0.01**2 * np.exp(-(np.subtract.outer(X, X) ** 2))


def cutoffs(variance, rules=RULES, intervals=(), **matching):
    is_interval = np.isin(range(len(variance)), intervals)
    return resolve_rules(Matching(**matching), rules, len(variance), variance, is_interval).cutoffs


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    tables = {
        "observations": observed(dict.fromkeys(NAMES, 0.5), sd=0.01),
        "covariance": pd.DataFrame(ERRORS, NAMES, NAMES).to_csv(),
    }
    study = stated(
        tmp_path_factory.mktemp("line"),
        tables,
        ["height", "tilt"],
        outputs={name: {"curve": "f", "x": x} for name, x in zip(NAMES, X.tolist(), strict=True)},
        discrepancy=[{"kind": "vertical", "sd": 0.1}, {"kind": "smooth", "sd": 0.01, "length": 1}],
        matching={"rules": RULES},
    )
    add_runs(study, {n: f"height + (tilt - 0.5) * {x}" for n, x in zip(NAMES, X, strict=True)})
    study.wave()
    return study


@pytest.fixture(scope="module")
def wave(line):
    with line.workspace() as workspace:
        return workspace.history.region.cuts[0]


def by_rule(wave, rule):
    return replace(wave, rules=Rules({rule: wave.rules.cutoffs[rule]}))


def test_each_rule_compares_its_own_measure_with_its_own_cutoff():
    values, form = np.array([[1.0], [4.0], [0.5], [2.5]]), np.array([25.0])
    limits = {"maximum": 3, "second": 2, "third": 1.75, "multivariate": 9}
    excess = {rule: Rules({rule: c}).excess(values, form)[0] for rule, c in limits.items()}
    assert excess == {"maximum": 1, "second": 0.5, "third": -0.75, "multivariate": 2}
    assert Rules(limits).excess(values, form) == [2]


def test_the_maximum_cutoff_rises_beyond_eighteen_observations():
    assert maximum_cutoff(1) == maximum_cutoff(18) == 3 < maximum_cutoff(19)
    assert_allclose([maximum_cutoff(49), maximum_cutoff(500)], [3.28, 3.88], atol=0.005)


def test_independent_errors_give_the_binomial_and_chi_squared_cutoffs():
    found = cutoffs(np.diag(np.arange(1.0, 11)))
    for rule, rank in (("second", 2), ("third", 3)):
        exact = brentq(lambda c, k: binom.sf(k - 1, 10, 2 * norm.sf(c)) - 0.005, 1, 4, (rank,))
        assert found[rule] == pytest.approx(exact, abs=0.05)
    assert found["multivariate"] == pytest.approx(25.188, abs=1e-3)


def test_errors_that_move_as_one_count_as_one():
    found = cutoffs(np.ones((5, 5)))
    assert found["third"] == pytest.approx(norm.isf(0.0025), abs=0.06)
    assert found["multivariate"] == pytest.approx(chi2.isf(0.005, 1))


def test_intervals_add_no_degrees_of_freedom():
    assert cutoffs(np.eye(5), intervals=[0, 3])["multivariate"] == pytest.approx(chi2.isf(0.005, 3))


def test_stated_cutoffs_are_used_as_they_are():
    stated = {"cutoff": 4, "second_cutoff": 3, "third_cutoff": 2, "multivariate_cutoff": 50}
    assert list(cutoffs(np.eye(5), **stated).values()) == [4, 3, 2, 50]


def test_the_order_of_the_observations_does_not_move_a_cutoff():
    rng = np.random.default_rng(0)
    variance, order = np.cov(rng.normal(size=(6, 9))), rng.permutation(6)
    assert cutoffs(variance[np.ix_(order, order)]) == pytest.approx(cutoffs(variance))


def test_the_quadratic_form_equals_a_hand_calculation():
    factors = Factors.of(np.array([[[2.0, 1], [1, 5]]]))
    assert_allclose(factors.quadratic_form(np.array([[1.0, -2]])), (5 + 4 + 8) / 9)
    assert_allclose(factors.log_root_determinant, np.log(3))


def test_the_quadratic_form_leaves_out_a_singular_direction():
    assert_allclose(Factors.of(np.ones((1, 2, 2))).quadratic_form(np.array([[2.0, 2.001]])), 4)


@pytest.mark.parametrize("rule", RULES)
def test_the_sweep_gives_each_rules_verdict_by_hand(wave, rule):
    points = np.random.default_rng(2).normal(0.5, [0.2, 0.06], (3000, 2)).clip(0, 1)
    r = 0.5 - points[:, :1] - (points[:, 1:] - 0.5) * X
    measures = dict(zip(RULES, np.sort(np.abs(r) / np.sqrt(V.diagonal())).T[::-1], strict=False))
    measures["multivariate"] = np.einsum("ij,ji->i", r, np.linalg.solve(V, r.T))
    ratio = measures[rule] / wave.rules.cutoffs[rule]
    clear = np.abs(ratio - 1) > 0.01
    assert 0.1 < np.mean(ratio > 1) < 0.9
    assert_array_equal(passes(by_rule(wave, rule), points)[clear], ratio[clear] < 1)


def losses(wave):
    """How often in 1,000 each rule, and all together, rule out the true input."""
    rng, truth = np.random.default_rng(3), np.array([[0.5, 0.5]])
    predictions = wave.predictions(truth)
    lost = dict.fromkeys([*RULES, "all"], 0)
    for z in rng.multivariate_normal(np.full(len(X), 0.5), V, 1000):
        observations = replace(wave.target.observations, lower=z, upper=z)
        redrawn = replace(wave, target=replace(wave.target, observations=observations))
        found = redrawn.assess_predictions(truth, predictions)
        lost["all"] += int(found.excess[0] > 0)
        for rule in RULES:
            alone = Rules({rule: wave.rules.cutoffs[rule]})
            lost[rule] += int(alone.excess(found.implausibilities, found.multivariate)[0] > 0)
    return lost


def test_correlated_errors_rule_out_the_truth_at_most_seven_times_in_a_hundred(wave):
    lost = losses(wave)
    assert 0 < min(lost.values()) <= max(lost.values()) <= 70, lost


@pytest.mark.parametrize(("count", "correlation"), [(18, 0), (49, 0.3), (500, 0), (100, 0.9)])
def test_many_observations_rule_out_the_truth_no_more_often(count, correlation):
    variance = correlation ** np.abs(np.subtract.outer(range(count), range(count)))
    whitened = np.random.default_rng(count).standard_normal((count, 1000))
    errors = np.linalg.cholesky(variance) @ whitened
    excess = Rules(cutoffs(variance)).excess(np.abs(errors), (whitened**2).sum(axis=0))
    assert np.sum(excess > 0) <= 70


def test_the_multivariate_rule_removes_a_wrong_shape_that_the_maximum_accepts(wave):
    shifted_and_tilted = np.array([[0.7, 0.5], [0.5, 0.7]])
    assert_array_equal(passes(by_rule(wave, "maximum"), shifted_and_tilted), [True, True])
    assert_array_equal(passes(by_rule(wave, "multivariate"), shifted_and_tilted), [True, False])


def test_check_gives_each_observations_implausibility(line):
    (found,) = line.check(np.array([[0.6, 0.9]]), each=True).to_dict("records")
    each = [found[f"implausibility_{name}"] for name in NAMES]
    assert_allclose(each, np.abs(0.1 + 0.4 * X) / np.sqrt(V.diagonal()), rtol=0.01)
    assert (found["implausibility"], found["ruled_out_by"]) == (max(each), "f11")


def test_each_wave_uses_the_outputs_and_rules_that_it_is_told_to(tmp_path):
    study = stated(tmp_path, {"observations": observed(dict.fromkeys("pqr", 0.5), 0.05)}, "ab")
    add_runs(study, {"p": "a", "q": "b", "r": "1 - b"})
    first = study.wave(outputs=["p"])
    assert (first.observations, first.volume) == (["p"], pytest.approx(0.3, rel=0.05))
    second = study.wave(outputs=["q", "r"], rules=["second"])
    assert list(second.cutoffs) == ["second"]
    assert second.volume == pytest.approx(0.3 * 0.1 * second.cutoffs["second"], rel=0.05)


def test_check_can_judge_at_another_level_with_that_levels_discrepancy(tmp_path):
    study = stated(
        tmp_path,
        {"observations": observed({"y": 0.5}, sd=0.03)},
        levels=[{"name": "low"}, {"name": "high"}],
        discrepancy=[{"kind": "independent", "sd": 0.04, "levels": ["low"]}],
    )
    add_runs(study, {"y": "a + 0.2"}, level="low")
    add_runs(study, {"y": "a"}, level="high", seed=1).wave()
    at = {level: study.check([[0.56]], level).implausibility[0] for level in ("low", "high")}
    assert at == pytest.approx({"low": 0.26 / 0.05, "high": 0.06 / 0.03}, rel=0.01)


def test_check_without_emulator_variance_takes_the_mean_as_exact(tmp_path):
    study = stated(tmp_path, {"observations": observed({"y": 0.5}, sd=0.01)}, "ab")
    add_runs(study, {"y": "sin(4 * a) * b"}, count=10).wave()
    point = [[0.5, 0.2]]
    exact = abs(study.predict(point).y_mean[0] - 0.5) / 0.01
    assert study.check(point, emulator_variance=False).implausibility[0] == pytest.approx(exact)
    assert study.check(point).implausibility[0] < 0.9 * exact
