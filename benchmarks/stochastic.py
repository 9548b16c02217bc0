"""Counts and stochastic simulators: hidden truths, and answers that are known."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.stats import nbinom, norm, poisson, qmc

import nroy
from benchmarks.common import table
from nroy.examples.outbreak import POPULATION

TRUTHS = 200
QUANTILES = [0.05, 0.5, 0.95]
WAVE_INPUTS = {"height": (8, 60), "peak_week": (10, 18)}
OUTBREAK_INPUTS = {"R0": (1.5, 4)}
DISPERSION = 5


def study_of(inputs, runs, observations, **options):
    """After one wave."""
    outputs = [name for name in runs if name not in inputs]
    study = nroy.Study.create(
        None,
        inputs=inputs,
        outputs=outputs,
        observations=observations,
        jobs=1,
        quiet=True,
        **options,
    )
    study.add(runs)
    study.wave()
    return study


def design(inputs, count, rng, replicates=1):
    unit = qmc.LatinHypercube(len(inputs), seed=rng).random(count).repeat(replicates, axis=0)
    return pd.DataFrame(qmc.scale(unit, *np.transpose(list(inputs.values()))), columns=list(inputs))


def weekly_cases(points, weeks):
    """The expected cases in an epidemic wave. The first and last weeks have next to none."""
    curve = {w: points.height / np.cosh((w - points.peak_week) / 5) ** 2 for w in weeks}
    return pd.DataFrame({f"week_{week}": cases for week, cases in curve.items()})


def final_sizes(r0, rng):
    """Of SIR outbreaks from one case, by Sellke's construction."""
    sizes = []
    for part in np.array_split(np.asarray(r0), 1 + len(r0) // 2000):
        shape = len(part), POPULATION - 1
        resistances = np.cumsum(rng.exponential(size=shape) / np.arange(shape[1], 0, -1), axis=1)
        pressures = np.cumsum(rng.exponential(size=shape), axis=1) * part[:, None] / POPULATION
        sizes.append(1 + np.logical_and.accumulate(resistances < pressures, axis=1).sum(axis=1))
    return np.concatenate(sizes)


@dataclass
class Case:
    """A hidden truth, the study that would be made of it, and its likelihood at other points."""

    truth: pd.DataFrame
    study: Callable[[], nroy.Study]
    points: pd.DataFrame
    likelihood: Callable[[], np.ndarray]

    def exact_interval(self):
        weights = self.likelihood()
        return np.quantile(
            self.points, [0.05, 0.95], axis=0, weights=weights, method="inverted_cdf"
        )


@cache
def prior_points():
    return design(WAVE_INPUTS, 20_000, np.random.default_rng(0))


def counts_case(rng, distribution, weeks=range(2, 28, 4)):
    runs, truth = design(WAVE_INPUTS, 30, rng), design(WAVE_INPUTS, 1, rng)
    means, law = weekly_cases(truth, weeks).iloc[0], poisson
    seen = pd.DataFrame({"output": means.index, "distribution": distribution})
    if distribution == "negative_binomial":
        means = means * rng.gamma(DISPERSION, 1 / DISPERSION, len(means))
        seen["dispersion"], law = DISPERSION, lambda m: nbinom(DISPERSION, 1 / (1 + m / DISPERSION))
    runs, seen["value"] = runs.join(weekly_cases(runs, weeks)), rng.poisson(means)

    def likelihood():
        return law(weekly_cases(prior_points(), weeks)).pmf(seen.value.to_numpy()).prod(axis=1)

    return Case(truth, partial(study_of, WAVE_INPUTS, runs, seen), prior_points(), likelihood)


def outbreak_study(rng, value, sd):
    runs = design(OUTBREAK_INPUTS, 60, rng, replicates=25)
    runs["size"] = final_sizes(runs.R0, rng)
    return study_of(OUTBREAK_INPUTS, runs, {"size": (value, sd)})


@cache
def many_outbreaks():
    points = design(OUTBREAK_INPUTS, 200_000, rng := np.random.default_rng(0))
    return points, final_sizes(points.R0, rng)


def outbreak_case(rng):
    truth, (points, sizes) = design(OUTBREAK_INPUTS, 1, rng), many_outbreaks()
    value = rng.normal(final_sizes(truth.R0, rng)[0], 15)
    study = partial(outbreak_study, rng, value, 15)
    return Case(truth, study, points, lambda: norm.pdf(value, sizes, 15))


CASES = {
    "7 Poisson counts": partial(counts_case, distribution="poisson"),
    "7 negative binomial counts": partial(counts_case, distribution="negative_binomial"),
    "an outbreak's size, with two modes": outbreak_case,
}


def cover(cases, intervals):
    """Of each input."""
    pairs = zip(cases, intervals, strict=True)
    shares = pd.concat(
        (low <= one.truth) & (one.truth <= high) for one, (low, high) in pairs
    ).mean()
    return ", ".join(f"{share:.1%}" for share in shares)


def hidden_truths(make, seeds=range(TRUTHS)):
    """The share ruled out, and the cover of nroy's and of exact intervals."""
    cases, lost, intervals = [make(np.random.default_rng(seed)) for seed in seeds], [], []
    for case in cases:
        study, names = case.study(), case.truth.columns
        lost.append(study.check(case.truth).ruled_out.iloc[0])
        if study.status().verdict == "empty":
            intervals.append((np.nan, np.nan))
        else:
            intervals.append(study.calibrate(1000)[names].quantile([0.05, 0.95]).to_numpy())
    exact = [case.exact_interval() for case in cases]
    return f"{np.mean(lost):.1%}", cover(cases, intervals), cover(cases, exact)


def against_rejection(seeds=10):
    points, sizes = many_outbreaks()
    exact = points.R0[np.abs(np.random.default_rng(1).normal(sizes, 15) - 800) < 3].quantile(
        QUANTILES
    )
    rngs = [np.random.default_rng(seed) for seed in range(seeds)]
    found = np.array([outbreak_study(r, 800, 15).calibrate().R0.quantile(QUANTILES) for r in rngs])
    empty = sum(outbreak_study(r, 150, 10).status().verdict == "empty" for r in rngs)
    errors = np.abs(found - exact.to_numpy()).max(axis=0)
    rows = zip(QUANTILES, exact, np.median(found, axis=0), errors, strict=True)
    header = ["point of R0", "by rejection", f"nroy, median of {seeds}", "worst error"]
    cells = [[f"{q:.0%}", *(f"{x:.3f}" for x in rest)] for q, *rest in rows]
    between = f"Observed as 150 ± 10, between the modes, {empty} of {seeds} studies are `empty`."
    return f"{table(header, cells)}\n\n{between}"


def noisy_line(rng, points, replicates, compare):
    runs = design({"a": (0, 1)}, points, rng, replicates)
    runs["y"] = rng.normal(runs.a, 0.2 if compare == "mean" else 0.05)
    return study_of({"a": (0, 1)}, runs, {"y": (0.5, 0.02)}, matching={"compare": compare})


def by_replicates(seeds=10):
    counts, rows = (1, 2, 5, 10, 25, 100, 200), []
    for compare, exact in (("run", 6 * np.hypot(0.05, 0.02)), ("mean", 0.12)):
        volumes = [
            [
                noisy_line(np.random.default_rng(s), 40, n, compare).status().volume
                for s in range(seeds)
            ]
            for n in counts
        ]
        cells = [f"{np.median(v):.3f} ({min(v):.2f}-{max(v):.2f})" for v in volumes]
        rows.append([compare, f"{exact:.3f}", *cells])
    return table(["`compare`", "exact", *counts], rows)


def by_rows():
    rows = []
    for replicates in (2, 50, 200):
        start = time.process_time()
        noisy_line(np.random.default_rng(0), 500, replicates, "run")
        seconds = time.process_time() - start
        tracemalloc.start()
        noisy_line(np.random.default_rng(0), 500, replicates, "run")
        rows.append(
            [f"{500 * replicates:,}", f"{seconds:.1f}", tracemalloc.get_traced_memory()[1] >> 20]
        )
        tracemalloc.stop()
    return table(["runs at 500 points", "CPU seconds to add and cut", "peak MB"], rows)


def main():
    rows = [[name, *hidden_truths(case)] for name, case in CASES.items()]
    header = [f"{TRUTHS} hidden truths", "ruled out", "cover of 90% intervals", "of exact ones"]
    truths = table(header, rows)
    return "\n\n".join([truths, against_rejection(), by_replicates(), by_rows()])
