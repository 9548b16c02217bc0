"""A cheap level that lacks two of three inputs: 10 top-level runs, with and without 25 cheap ones.

The error is the root mean square over the box, as a share of the output's sd.
"""

import numpy as np
import pandas as pd
from scipy.stats import qmc

from benchmarks.common import table
from nroy import Study

SEEDS = range(1, 11)


def _wave(a):
    return np.sin(9 * a) + a


# The cheap level, and then the top one.
CASES = {
    "smooth in all": (lambda a: 0.9 * a**2 + 0.1, lambda a, b, c: a**2 + 0.8 * b + np.sin(1.5 * c)),
    "the shared input hardly matters": (
        lambda a: 0.2 * np.sin(3 * a),
        lambda a, b, c: 0.2 * np.sin(3 * a) + 2 * b**2 + b * c + c,
    ),
    "the others scale it": (lambda a: 1 + a, lambda a, b, c: (1 + a) * (1 + b) * np.exp(0.5 * c)),
    "the cheap level misleads": (lambda a: np.cos(7 * a), lambda a, b, c: a + b**2 + 0.5 * c),
    "the shared input is hard": (
        lambda a: 0.8 * _wave(a) + 0.2 * a,
        lambda a, b, c: _wave(a) + 0.6 * b + 0.5 * c**2,
    ),
    "hard, and the others scale it": (_wave, lambda a, b, c: _wave(a) * (1 + 0.5 * b) + 0.3 * c),
}


def scores(low, high, seed, cheap):
    """The error, and the share of points within 3 sd."""
    only = {"min": 0, "max": 1, "levels": ["high"]}
    inputs, levels = {"a": (0, 1), "b": only, "c": only}, {"low": 1, "high": 10}
    study = Study.create(None, inputs, ["y"], levels=levels, seed=seed, jobs=1, quiet=True)
    top, test = (
        pd.DataFrame(qmc.LatinHypercube(3, optimization=how, rng=seed).random(n), columns=[*"abc"])
        for n, how in ((10, "random-cd"), (500, None))
    )
    if cheap:
        study.add(study.design(cheap, "low").assign(y=lambda runs: low(runs.a)))
    study.add(top.assign(level="high", y=high(top.a, top.b, top.c)))
    found, truth = study.predict(test), high(test.a, test.b, test.c)
    errors = found.y_mean - truth
    return np.sqrt(np.mean(errors**2)) / truth.std(), np.mean(errors.abs() <= 3 * found.y_sd)


def main():
    rows = []
    for name, case in CASES.items():
        rows.append([name])
        for cheap in (0, 25):
            errors, covered = np.array([scores(*case, seed, cheap) for seed in SEEDS]).T
            rows[-1] += [f"{np.median(errors):.3f} ({errors.max():.3f})"]
            rows[-1] += [f"{covered.mean():.1%} ({covered.min():.0%})"]
    header = ["error alone: median (worst)", "within 3 sd: mean (worst)"]
    return table(["simulator", *header, "error with cheap runs", "within 3 sd"], rows)
