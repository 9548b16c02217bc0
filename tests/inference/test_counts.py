"""Counts and other errors that are not normal, through a study."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nroy import InputError, Study
from nroy.matching.rules import maximum_cutoff
from nroy.problem.distributions import Distribution, Result

A = (np.arange(4000) + 0.5) / 4000
GROWTH = {"y0": 0.0, "y1": 1.0, "y2": 2.5}


def rates(a):
    return {name: 0.4 * np.exp(2 * a + growth * a) for name, growth in GROWTH.items()}


def study_of(observations, outputs=rates, path=None, **options):
    a = np.linspace(0, 1, 14)
    options = {"outputs": list(outputs(a)), "quiet": True, "jobs": 1} | options
    study = Study.create(path, inputs={"a": (0, 1)}, observations=observations, **options)
    study.add(pd.DataFrame({"a": a} | outputs(a)))
    study.wave()
    return study


def counts(*values, **columns):
    return pd.DataFrame({"output": list(GROWTH), "value": values, **columns})


def distance(draws, density):
    """The largest error in any probability."""
    return stats.kstest(draws, lambda a: np.interp(a, A, density.cumsum() / density.sum()))[0]


@pytest.mark.parametrize(
    ("columns", "law"),
    [
        ({"distribution": "poisson"}, stats.poisson),
        (
            {"distribution": "Negative binomial", "dispersion": 2},
            lambda mean: stats.nbinom(2, 2 / (2 + mean)),
        ),
    ],
)
def test_counts_give_the_exact_region_posterior_evidence_and_best_fit(columns, law, tmp_path):
    seen = (0, 3, 4)
    study_of(counts(*seen, **columns), path=tmp_path)
    study = Study.open(tmp_path, quiet=True, jobs=1)
    pairs = [(law(mean), z) for mean, z in zip(rates(A).values(), seen, strict=True)]
    tails = np.min([np.minimum(given.cdf(z), given.sf(z - 1)) for given, z in pairs], axis=0)
    assert study.status().volume == pytest.approx(np.mean(tails > 0.00135), abs=0.01)
    density = np.prod([given.pmf(z) for given, z in pairs], axis=0)
    draws = study.calibrate(2000)
    assert distance(draws.a, density) < 0.05
    assert draws.attrs["log_evidence"] == pytest.approx(np.log(density.mean()), abs=0.15)
    assert study.tune().a.iloc[0] == pytest.approx(A[density.argmax()], abs=0.005)


@pytest.mark.parametrize(
    ("seen", "density"),
    [
        (
            {"value": 3, "distribution": "binomial", "trials": 12},
            lambda p: stats.binom.pmf(3, 12, p),
        ),
        (
            {"value": 0.2, "distribution": "lognormal", "sd": 0.5},
            lambda p: stats.lognorm.pdf(0.2, 0.5, scale=p),
        ),
        (
            {"value": 0.2, "distribution": "student", "sd": 0.05, "df": 2},
            lambda p: stats.t.pdf(0.2, 2, p, 0.05),
        ),
    ],
)
def test_the_other_distributions_give_their_exact_posteriors(seen, density):
    study = study_of({"p": seen}, lambda a: {"p": 0.02 + 0.9 * a})
    assert distance(study.calibrate(2000).a, density(0.02 + 0.9 * A)) < 0.05


def test_a_shared_discrepancy_is_integrated_out_and_learned_from_counts():
    def lines(a):
        return {name: 20 + 30 * (1 + growth) * a for name, growth in GROWTH.items()}

    seen, shift = (44, 57, 75), np.linspace(-19, 19, 201)[:, None]
    shared = pd.DataFrame(16.0, index=list(GROWTH), columns=list(GROWTH))
    study = study_of(
        counts(*seen, distribution="poisson"),
        lines,
        discrepancy=[{"name": "shift", "kind": "matrix", "file": shared}],
    )
    joint = stats.norm.pdf(shift, 0, 4)
    for z, mean in zip(seen, lines(A).values(), strict=True):
        joint = joint * stats.poisson.pmf(z, mean + shift)
    assert distance(study.calibrate(2000).a, joint.sum(axis=0)) < 0.05
    real, forecast = lines(A)["y0"] + shift, study.forecast(outputs="y0").iloc[0]
    mean = np.average(real, weights=joint)
    assert forecast["mean"] == pytest.approx(mean, abs=0.3)
    assert forecast["sd"] == pytest.approx(
        np.average((real - mean) ** 2, weights=joint) ** 0.5, 0.1
    )


def test_a_count_that_could_be_made_rules_out_what_an_exact_sum_says():
    def lines(a):
        return {"few": 0.1 + 12 * a, "many": 1 + 400 * a}

    study = study_of({"few": {"min": 0, "max": 100}}, lines)
    table = pd.DataFrame({"output": ["few", "many"], "distribution": "poisson"})
    found = study.experiments(table).set_index("output").space_reduction
    for name, mean in lines(A[::20]).items():
        given, z = stats.poisson(mean[:, None]), np.arange(600)
        kept = np.minimum(given.cdf(z), given.sf(z - 1)) > 0.00135
        exact = 1 - given.pmf(z).mean(axis=0) @ kept.mean(axis=0)
        assert found[name] == pytest.approx(exact, abs=0.015)


def test_a_change_of_distribution_makes_a_wave_stale(tmp_path):
    study = study_of(counts(0, 3, 4, distribution="negative_binomial", dispersion=2), path=tmp_path)
    file = tmp_path / "observations.csv"
    pd.read_csv(file).assign(dispersion=3).to_csv(file, index=False)
    assert study.status().verdict == "stale"


@pytest.mark.parametrize("dispersion", [None, 5])
def test_28_weekly_counts_lose_the_truth_less_than_one_time_in_twenty(dispersion):
    """Summed over every count that each week could give, zero among them."""
    means, seen = 0.3 + 30 * np.exp(-(((np.arange(28) - 13) / 5) ** 2)), np.arange(150)
    if dispersion is None:
        law, chances = Distribution("poisson"), stats.poisson.pmf(seen[:, None], means)
    else:
        law = Distribution("negative_binomial", shape=dispersion)
        chances = stats.nbinom.pmf(seen[:, None], dispersion, dispersion / (dispersion + means))
    scores = np.array([Result(law, z).score(means, 0 * means) for z in seen])
    kept = (chances * (np.abs(scores) <= maximum_cutoff(28))).sum(axis=0)
    assert 0.01 < 1 - kept.prod() < 0.05


def test_an_sd_of_zero_beside_others_is_pointed_out():
    study = study_of(counts(0, 3, 4, sd=np.sqrt([0, 3, 4])))
    assert any("The sd of y0 is 0" in note for note in study.status().waves[0]["notes"])


@pytest.mark.parametrize(
    ("seen", "message"),
    [
        ({"value": 2, "distribution": "poison"}, 'no distribution "poison"'),
        ({"value": 2.5, "distribution": "poisson"}, "needs a count"),
        ({"value": -1, "distribution": "poisson"}, "needs a count"),
        ({"max": 5, "distribution": "poisson"}, "needs a value"),
        ({"value": 2, "distribution": "poisson", "dispersion": 3}, "dispersion is for"),
        ({"value": 2, "distribution": "negative_binomial"}, "needs dispersion"),
        ({"value": 9, "distribution": "binomial", "trials": 5}, "only 5 trials"),
        ({"value": 1, "distribution": "binomial", "trials": 5.5}, "whole number"),
        ({"value": 0, "distribution": "lognormal", "sd": 0.1}, "above 0"),
        ({"value": 100, "distribution": "lognormal", "sd": 10}, "natural logarithm"),
        ({"value": 1, "distribution": "student", "df": 3}, "needs an sd"),
        ({"value": 1, "sd": 1, "df": 3, "distribution": "normal"}, "df is for"),
    ],
)
def test_a_distribution_that_cannot_hold_is_refused_by_its_row(seen, message):
    with pytest.raises(InputError, match=f"row .*{message}"):
        Study.create(None, inputs={"a": (0, 1)}, observations={"y": seen})
