"""Counts and stochastic simulators: hidden truths, and answers that are known."""

import time
import tracemalloc

import numpy as np
import pandas as pd
from scipy.stats import qmc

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


def counts_case(rng, distribution, weeks=range(2, 28, 4)):
    runs, truth = design(WAVE_INPUTS, 30, rng), design(WAVE_INPUTS, 1, rng)
    means = weekly_cases(truth, weeks).iloc[0]
    seen = pd.DataFrame({"output": means.index, "distribution": distribution})
    if distribution == "negative_binomial":
        means = means * rng.gamma(DISPERSION, 1 / DISPERSION, len(means))
        seen["dispersion"] = DISPERSION
    runs = runs.join(weekly_cases(runs, weeks))
    return study_of(WAVE_INPUTS, runs, seen.assign(value=rng.poisson(means))), truth


def outbreak_study(rng, value, sd):
    runs = design(OUTBREAK_INPUTS, 60, rng, replicates=25)
    return study_of(
        OUTBREAK_INPUTS, runs.assign(size=final_sizes(runs.R0, rng)), {"size": (value, sd)}
    )


def outbreak_case(rng):
    truth = design(OUTBREAK_INPUTS, 1, rng)
    return outbreak_study(rng, rng.normal(final_sizes(truth.R0, rng)[0], 15), 15), truth


def hidden_truths(case, truths=TRUTHS, posteriors=True):
    """The share ruled out, and the cover of each input. An empty region covers nothing."""
    lost, covered = [], []
    for seed in range(truths):
        study, truth = case(np.random.default_rng(seed))
        lost.append(study.check(truth).ruled_out.iloc[0])
        if posteriors and study.status().verdict == "empty":
            covered.append(truth.iloc[0] * 0)
        elif posteriors:
            low, high = study.calibrate(1000)[truth.columns].quantile([0.05, 0.95]).to_numpy()
            covered.append(((low <= truth) & (truth <= high)).iloc[0])
    covers = pd.DataFrame(covered).astype(float).mean()
    return f"{np.mean(lost):.1%}", ", ".join(f"{k} {v:.1%}" for k, v in covers.items())


CASES = {
    "7 Poisson counts": lambda rng: counts_case(rng, "poisson"),
    "7 negative binomial counts": lambda rng: counts_case(rng, "negative_binomial"),
    "an outbreak's size, with two modes": outbreak_case,
}


def against_rejection(seeds=10):
    rng = np.random.default_rng(0)
    r0 = rng.uniform(*OUTBREAK_INPUTS["R0"], 200_000)
    exact = np.quantile(r0[np.abs(rng.normal(final_sizes(r0, rng), 15) - 800) < 3], QUANTILES)
    rngs = [np.random.default_rng(seed) for seed in range(seeds)]
    found = np.array([outbreak_study(r, 800, 15).calibrate().R0.quantile(QUANTILES) for r in rngs])
    empty = sum(outbreak_study(r, 150, 10).status().verdict == "empty" for r in rngs)
    rows = zip(QUANTILES, exact, np.median(found, 0), np.abs(found - exact).max(0), strict=True)
    header = ["point of R0", "by rejection", f"nroy, median of {seeds}", "worst error"]
    cells = [[f"{q:.0%}", *(f"{x:.3f}" for x in rest)] for q, *rest in rows]
    return (
        f"{table(header, cells)}\n\nObserved as 150 ± 10, {empty} of {seeds} studies are `empty`."
    )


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
    for replicates in (2, 50, 100, 200):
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
    truths = table([f"{TRUTHS} hidden truths", "ruled out", "cover of 90% intervals"], rows)
    return "\n\n".join([truths, against_rejection(), by_replicates(), by_rows()])
