"""The worked example of docs/greenland.md, held against the ensemble's real runs.

    python -m benchmarks.greenland [FOLDER]

Fitting takes most of the time. With a FOLDER the studies are kept there, and reused.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import nroy
from benchmarks.common import table
from benchmarks.data import DATA
from nroy.inference.beliefs import Beliefs
from nroy.inference.forecasting import forecast
from nroy.inference.likelihood import log_likelihood
from nroy.matching.prediction import Moments
from nroy.problem.observations import Quantity
from nroy.sampling.weighted import systematic

SOURCE = DATA / "greenland"
YEARS = np.arange(2010, 2021)
OBSERVED = [f"slc_{year}" for year in YEARS]
SCENARIOS, POINTS = [26, 45, 85], ["q05", "q50", "q95"]
SD, LENGTH = 0.08, 2
TRIALS, SAMPLED, POOL = 50, 3, 2**15

STEPS = {"choices": [-1, 0, 1], "ordered": True}
INPUTS = {
    "GCM": {"choices": [0, 1, 2, 3]},
    "FICE": {"min": 4, "max": 12, "prior": "normal(mean=8, sd=4)"},
    "FSNOW": {"min": 2.05, "max": 6.15, "prior": "normal(mean=4.1, sd=1.5)"},
    "PRS": {"min": 5, "max": 7},
    "RFR": {"min": 0.233333, "max": 0.766667, "prior": "normal(mean=0.5, sd=0.2)"},
    **dict.fromkeys(["OCM", "OCS", "TCT"], STEPS),
    "VCM": {"min": 0.65, "max": 1.35, "prior": "normal(mean=1, sd=0.2)"},
    "PPQ": {"min": 0.25, "max": 0.95, "prior": "normal(mean=0.6, sd=0.2)"},
    "SIAE": {"min": 1, "max": 9.1, "prior": "gamma(shape=1.5, scale=0.8, loc=1)"},
    "rcp": {"choices": SCENARIOS, "role": "control", "observed_at": 45},
}


def build(path, runs, later):
    """The study of the observed years and some later ones, with no wave."""
    if not (path / "study.toml").exists():
        outputs = {f"slc_{year}": {"curve": "slc", "x": int(year)} for year in [*YEARS, *later]}
        weather = {"name": "weather", "kind": "smooth", "outputs": OBSERVED}
        study = nroy.Study.create(
            path,
            INPUTS,
            outputs,
            SOURCE / "observations.csv",
            discrepancy=[weather | {"sd": SD, "length": LENGTH}],
            quiet=True,
        )
        shutil.copyfile(SOURCE / "covariance.csv", path / "covariance.csv")
        settings, line = path / "study.toml", 'file = "observations.csv"\n'
        settings.write_text(
            settings.read_text().replace(line, line + 'covariance = "covariance.csv"\n')
        )
        study.add(runs)
    return nroy.Study.open(path, jobs=1, quiet=True)


def total_covariance(sd=SD):
    """Measurement error and discrepancy, written out without nroy."""
    measurement = pd.read_csv(SOURCE / "covariance.csv", index_col=0).to_numpy()
    return measurement + sd**2 * np.exp(-((np.subtract.outer(YEARS, YEARS) / LENGTH) ** 2))


def weighted_runs(runs, sd=SD):
    """The runs, which follow the priors, each with the log-likelihood of its RCP 4.5 twin."""
    values = pd.read_csv(SOURCE / "observations.csv").value
    twins = runs.query("rcp == 45").dropna()
    log = multivariate_normal(values, total_covariance(sd)).logpdf(twins[OBSERVED])
    setting = list(INPUTS)[:-1]
    return runs.dropna().merge(twins[setting].assign(log=log), on=setting)


def quantiles(values, weights=None):
    return np.quantile(values, [0.05, 0.5, 0.95], weights=weights, method="inverted_cdf")


def spread(values):
    return " / ".join(f"{value:.1f}" for value in np.ravel(values))


def discrepancies(runs):
    rows = []
    for sd in (0, 0.02, 0.04, SD, 0.16, 0.32):
        log = weighted_runs(runs, sd).query("rcp == 45").log.to_numpy()
        evidence, effective = logsumexp(log, b=1 / len(log)), 1 / (softmax(log) ** 2).sum()
        rows.append([sd, f"{evidence:.1f}", f"{effective:.0f}"])
    return table(["discrepancy sd (cm)", "log evidence", "effective runs"], rows)


def analyses(path, runs):
    study, asked = build(path, runs, [2100, 2300]), {"rcp": SCENARIOS}
    if not study.status()["waves"]:
        study.wave()
    details, later = study.calibrate().attrs, ["slc_2100", "slc_2300"]
    full, perfect = (study.forecast(asked, later, perfect=flag) for flag in (False, True))
    tuned = study.tune(asked, later).query("analysis == 'tuned'").set_index("rcp")
    weighted = weighted_runs(runs)
    head = ["year", "RCP", "runs", "prior", "tuned", "perfect simulator", "full analysis"]
    rows = []
    for row, (output, rcp) in full[["output", "rcp"]].sort_values(["output", "rcp"]).iterrows():
        own = weighted[weighted.rcp == rcp]
        columns = (
            quantiles(runs[runs.rcp == rcp][output].dropna()),
            full.loc[row, [f"prior_{point}" for point in POINTS]],
            tuned[output][rcp],
            perfect.loc[row, POINTS],
            full.loc[row, POINTS],
            quantiles(own[output], np.exp(own.log)),
        )
        rows.append([output[-4:], rcp / 10, *map(spread, columns)])
    return (
        f"{table([*head, 'weighted runs'], rows)}\n\n"
        f"The posterior has an effective sample of {details['effective_sample_size']:,.0f}, and a "
        f"log evidence of {details['log_evidence']:.2f} ± {details['log_evidence_se']:.2f}."
        f"\n\n{drivers(study)}"
    )


def drivers(study, years=(2020, 2100, 2300)):
    """The total Sobol' indices of the inputs that matter."""
    outputs = [f"slc_{year}" for year in years]
    indices = study.sensitivity(outputs=outputs)
    totals = indices.pivot(index="input", columns="output", values="total")[outputs]
    largest = totals.max(axis=1).sort_values(ascending=False)
    names = largest.index[largest >= 0.04]
    return table(["input", *years], ([k, *totals.loc[k].map("{:.2f}".format)] for k in names))


class Pool:
    """Predictions at draws from the prior, made once and weighted anew for each set of values."""

    def __init__(self, workspace, rng):
        beliefs = Beliefs(workspace.history)
        settings = [workspace.space.control_setting({"rcp": rcp}) for rcp in SCENARIOS]
        system, self.wanted = beliefs.system([Quantity("slc_2100", s) for s in settings])
        made = system.predict(system.quantities, beliefs.prior({}).draw(POOL, rng))

        def predict(quantities, rows):
            cells = rows, slice(len(quantities))
            scales = None if made.scales is None else made.scales[:, *cells]
            return Moments(made.mean[cells], made.sd[cells], made.log_chance[rows], scales)

        self.system, self.rng = replace(system, predict=predict), rng

    def interval(self, values):
        observations = replace(self.system.observations, lower=values, upper=values)
        system, rows = replace(self.system, observations=observations), np.arange(POOL)
        drawn = systematic(softmax(log_likelihood(system, rows)), 2000, self.rng)
        mixture = forecast(system, self.wanted, drawn)
        return np.array([mixture.quantile(0.05), mixture.quantile(0.95)])


def sampled_interval(study, values):
    """The same through the commands, with the sampler."""
    observed = pd.DataFrame({"output": OBSERVED, "value": values})
    observed.to_csv(study.path / "observations.csv", index=False)
    study.calibrate()
    return study.forecast({"rcp": SCENARIOS}, "slc_2100")[["q05", "q95"]].to_numpy().T


def held_out(path, runs):
    """Each of 50 real settings is the truth in turn. The emulators see none of their 150 runs."""
    rng = np.random.default_rng(1)
    setting = runs.groupby(list(INPUTS)[:-1]).ngroup()
    complete = np.flatnonzero(runs.slc_2100.notna().groupby(setting).sum() == 3)
    hidden = rng.choice(complete, TRIALS, replace=False)
    truths = [runs[setting == number].set_index("rcp") for number in hidden]
    errors = rng.multivariate_normal(np.zeros(len(YEARS)), total_covariance(), TRIALS)
    values = np.array([truth.loc[45, OBSERVED] for truth in truths], float) + errors
    future = np.array([truth.slc_2100[SCENARIOS] for truth in truths])

    study = build(path, runs[~setting.isin(hidden)], [2100])
    prior = study.forecast({"rcp": SCENARIOS}, "slc_2100", prior=True)
    with study.workspace() as workspace:
        pool = Pool(workspace, rng)
    intervals = np.array([pool.interval(row) for row in values])
    sampled = np.array([sampled_interval(study, row) for row in values[:SAMPLED]])
    low, high = intervals.swapaxes(0, 1)
    columns = (
        np.array(SCENARIOS) / 10,
        ((low <= future) & (future <= high)).sum(axis=0),
        (high - low).mean(axis=0).round(1),
        (prior.q95 - prior.q05).round(1),
    )
    head = ["RCP", f"covered, of {TRIALS}", "mean width (cm)", "prior's width (cm)"]
    gap = np.abs(sampled - intervals[:SAMPLED]).max()
    return (
        f"{table(head, zip(*columns, strict=True))}\n\n"
        f"In the first {SAMPLED} trials, the sampler's limits are within {gap:.1f} cm of these."
    )


def main(folder: str | None = None) -> str:
    runs = pd.read_csv(SOURCE / "runs.csv")
    with TemporaryDirectory() as scratch:
        path = Path(folder or scratch)
        parts = discrepancies(runs), analyses(path / "all", runs), held_out(path / "held", runs)
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
