import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nroy.errors import InputError, StateError
from nroy.inference import posterior
from nroy.inference.density import Density
from nroy.inference.posterior import conflict, sample_posterior
from nroy.inference.prior import Prior
from nroy.matching.region import Region
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space
from nroy.sampling.bridge import Mass
from nroy.sampling.run import Run, effective_size, sample_run
from nroy.sampling.splitting import RegionSample
from tests.support.inference import study_of

UNIT = {"min": 0, "max": 1}


def density(width, log_likelihood):
    space = Space({f"x{i}": Input(**UNIT) for i in range(width)})
    return Density(Prior(space), log_likelihood, Region((), space.domain))


def bumps(centres, masses, sd):
    def log_likelihood(x):
        logs = [stats.norm.logpdf(x, centre, sd).sum(axis=1) for centre in centres]
        return np.logaddexp.reduce(np.log(masses)[:, None] + logs, axis=0)

    return log_likelihood


def boxes(centres, side, rng):
    """A region made of small cubes, as its search would leave it."""
    centres = np.array(centres)
    points = centres[np.arange(2000) % len(centres)]
    points = points + side * (rng.random(points.shape) - 0.5)
    return RegionSample(len(centres) * side ** centres.shape[1], 0.0, points, points[:0])


def test_two_modes_and_a_weighted_choice_get_their_weights(tmp_path):
    inputs = {
        "x": {"min": -2, "max": 2, "prior": "normal(mean=0.4, sd=1)"},
        "kind": {"choices": ["plain", "raised"], "prior": {"weights": [1, 3]}},
    }
    study = study_of(
        tmp_path,
        inputs,
        lambda runs: {"y": runs.x**2 + 0.75 * (runs.kind == "raised")},
        30,
        {"output": ["y"], "value": [1.0], "sd": [0.03]},
    )
    study.wave()
    draws = study.calibrate()
    x = np.linspace(-2, 2, 40_001)
    prior = stats.truncnorm.pdf(x, -2.4, 1.6, 0.4, 1) * np.array([[0.25], [0.75]])
    exact = prior * stats.norm.pdf(1.0, x**2 + np.array([[0], [0.75]]), 0.03) * (x[1] - x[0])
    for kind, masses in zip(["plain", "raised"], exact / exact.sum(), strict=True):
        for side in (-1, 1):
            found = ((draws.kind == kind) & (side * draws.x > 0)).mean()
            assert found == pytest.approx(masses[side * x > 0].sum(), abs=0.03)
    assert draws.attrs["log_evidence"] == pytest.approx(np.log(exact.sum()), abs=0.1)
    assert draws.attrs["effective_sample_size"] >= 2000


def test_a_region_of_a_billionth_in_two_pieces_is_sampled_by_mass():
    centres, rng = [[0.2, 0.3, 0.7], [0.8, 0.6, 0.4]], np.random.default_rng(1)
    found = boxes(centres, 6 * 1.3e-4, rng)
    assert found.volume < 1e-9
    sample = sample_posterior(density(3, bumps(centres, [0.2, 0.8], 1.3e-4)), found, 2000, rng)
    first = sample.points[sample.points[:, 0] < 0.5]
    assert len(first) / 2000 == pytest.approx(0.2, abs=0.03)
    assert first.std(axis=0) == pytest.approx(1.3e-4, rel=0.1)
    assert sample.log_evidence == pytest.approx(0, abs=0.1)


def test_a_mode_that_the_sampler_misses_is_caught_by_the_regions_samples(monkeypatch):
    centres, rng = [[0.2, 0.3], [0.8, 0.6]], np.random.default_rng(1)
    both = density(2, bumps(centres, [0.5, 0.5], 1e-4))

    def in_one_piece(chains, *arguments):
        chains.points[:] = boxes(centres[:1], 6e-4, rng).points[: len(chains.points)]
        chains.logs = both(chains.points)
        return sample_run(chains, *arguments)

    monkeypatch.setattr(posterior, "sample_run", in_one_piece)
    with pytest.raises(StateError, match=r"misses a part of the region with [45]\d%"):
        sample_posterior(both, boxes(centres, 6e-4, rng), 2000, rng)


def test_a_sample_that_runs_out_of_effort_is_refused():
    narrow = density(2, bumps([[0.5, 0.5]], [1.0], 1e-4))
    with pytest.raises(StateError, match=r"has not converged.*effort="):
        sample_posterior(narrow, None, 2000, np.random.default_rng(1), effort=0.002)


def test_runs_that_differ_beyond_chance_are_in_conflict():
    def run(shift=0.0, log_mass=0.0):
        points = rng.normal(size=(1, 1000, 2)) + np.array([0, shift])
        return Run(points, np.zeros((1, 1000)), 1000, Mass(log_mass, 0.03, None, 0))

    rng = np.random.default_rng(1)
    assert conflict(run(), run(), ["a", "b"]) is None
    assert "distribution of b" in conflict(run(), run(shift=0.4), ["a", "b"])
    assert "log evidence" in conflict(run(), run(log_mass=0.5), ["a", "b"])


@pytest.mark.parametrize("memory", [0.0, 0.5, 0.9])
def test_the_effective_size_is_that_of_an_autoregression(memory):
    states = np.random.default_rng(1).normal(size=(40, 4000, 1))
    for move in range(1, 40):
        states[move] = memory * states[move - 1] + np.sqrt(1 - memory**2) * states[move]
    lags = np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    assert effective_size(states) == pytest.approx(4000 / np.mean(memory**lags), rel=0.08)


@pytest.mark.parametrize(
    ("prior", "exact"),
    [
        ("beta(a=0.3, b=0.3)", stats.beta(0.3, 0.3)),
        ("normal(mean=0.7, sd=0.00001)", stats.norm(0.7, 1e-5)),
        ("lognormal(median=0.001, log_sd=2)", stats.lognorm(2, scale=0.001)),
    ],
)
def test_an_awkward_prior_comes_back_where_the_observations_say_nothing(prior, exact):
    space = Space({"a": Input(**UNIT, prior=prior), "b": Input(**UNIT)})
    flat = Density(
        Prior(space), lambda x: stats.norm.logpdf(x[:, 1], 0.5, 0.01), Region((), space.domain)
    )
    sample = sample_posterior(flat, None, 2000, np.random.default_rng(1))
    assert stats.kstest(sample.points[:, 0], exact.cdf).statistic < 0.045
    assert sample.log_evidence == pytest.approx(0, abs=0.06)


def test_a_thin_curved_posterior_is_sampled_all_round():
    def ring(x):
        return stats.norm.logpdf(np.hypot(x[:, 0] - 0.5, x[:, 1] - 0.5), 0.3, 0.002)

    sample = sample_posterior(density(4, ring), None, 2000, np.random.default_rng(1))
    angles = np.arctan2(*(sample.points[:, :2] - 0.5).T)
    assert stats.kstest(angles, stats.uniform(-np.pi, 2 * np.pi).cdf).statistic < 0.045
    assert sample.log_evidence == pytest.approx(np.log(0.6 * np.pi), abs=0.1)


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return study_of(
        tmp_path_factory.mktemp("steps"),
        {
            "a/b": {"choices": [0, 1, 2, 3, 4], "ordered": True},
            "c": {"choices": [0, 1, 2], "ordered": True, "prior": {"weights": [2, 1, 0]}},
        },
        lambda runs: {"y": runs["a/b"] + 0.5 * runs.c},
        60,
        {"output": ["y"], "value": [2.2], "sd": [0.5]},
    )


def test_choices_alone_are_summed_exactly(steps):
    draws = steps.calibrate(5000)
    exact = stats.norm.pdf(2.2, np.add.outer(np.arange(5), [0, 0.5]), 0.5) * [2 / 15, 1 / 15]
    assert draws.attrs["log_evidence"] == pytest.approx(np.log(exact.sum()), abs=0.01)
    shares = pd.crosstab(draws["a/b"], draws.c, normalize=True).reindex(range(5), fill_value=0)
    assert shares.to_numpy() == pytest.approx(exact / exact.sum(), abs=0.005)


def test_with_every_input_set_the_evidence_is_the_likelihood(steps):
    draws = steps.calibrate(3, set={"a/b": 2, "c": "1"})
    assert draws.to_numpy().tolist() == [[2, 1]] * 3
    assert draws.attrs["log_evidence"] == pytest.approx(stats.norm.logpdf(2.2, 2.5, 0.5), abs=0.01)


def test_the_export_has_two_chains_and_the_evidence(steps, tmp_path):
    from nroy.study.verbs.to_arviz import import_arviz

    try:
        arviz = import_arviz()
    except InputError:
        pytest.skip("ArviZ is not installed")
    draws = steps.calibrate(101)
    steps.to_arviz(tmp_path / "posterior.nc")
    read = arviz.from_netcdf(tmp_path / "posterior.nc").posterior
    assert read["a\N{DIVISION SLASH}b"].to_numpy().T.ravel().tolist() == draws["a/b"][:100].tolist()
    assert read.attrs["log_evidence"] == draws.attrs["log_evidence"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "^n is 0"),
        ({"effort": -1}, "effort is -1"),
        ({"set": {"C": 1}}, 'Did you mean "c"'),
        ({"set": {"c": 7}}, "not one of its choices"),
        ({"set": {"c": [0, 1]}}, "takes one value"),
    ],
)
def test_bad_arguments_are_refused(steps, arguments, message):
    with pytest.raises(InputError, match=message):
        steps.calibrate(**arguments)


def test_a_setting_that_the_waves_rule_out_is_explained(tmp_path):
    observations = {"output": ["y"], "value": [0.2], "sd": [0.02]}
    study = study_of(tmp_path, {"a": UNIT, "b": UNIT}, lambda r: {"y": r.a + r.b}, 15, observations)
    study.wave()
    with pytest.raises(StateError, match="the waves rule them all out"):
        study.calibrate(set={"a": 0.9})
    assert not (tmp_path / "results").exists()


def test_there_is_no_posterior_without_observations(tmp_path):
    with pytest.raises(StateError, match="no observations"):
        study_of(tmp_path, {"a": UNIT}, lambda runs: {"y": runs.a}, 5).calibrate()
